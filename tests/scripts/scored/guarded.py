"""As a plugin, this guards every Python client in a run."""

import streamcorpus

streamcorpus.guard()
