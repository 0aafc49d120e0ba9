"""The grades that only a gateway can get. Where none applies, it is judged as a client is."""

from streamcorpus.judge.cell import Ruling
from streamcorpus.judge.scenario import Scenario
from streamcorpus.judge.transcript import Relayed, Transcript


def judge(scenario: Scenario, transcript: Transcript, relayed: Relayed) -> Ruling | None:
    return None
