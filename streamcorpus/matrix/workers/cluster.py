"""The same jobs on a Dask cluster. Each Dask thread supervises a worker of its own; no disk is shared."""

import os
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from streamcorpus.config.configuration import Configuration
from streamcorpus.core.errors import StreamcorpusError, describe
from streamcorpus.matrix.workers.job import Done, Job, Setup
from streamcorpus.matrix.workers.supervisor import Supervisor

# On a Dask worker, by run and thread.
_supervisors: dict[tuple[str, int], tuple[Supervisor, TemporaryDirectory[str]]] = {}
_starting = threading.Lock()


class _Parcel:
    """Keeps Dask from looking through a job for task keys."""

    def __init__(self, token: str, setup: Setup, files: dict[str, bytes], job: Job) -> None:
        self.token, self.setup, self.files, self.job = token, setup, files, job


class ClusterPool:
    def __init__(self, setup: Setup, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise StreamcorpusError("--scheduler needs Dask: install streamcorpus with its `dask` extra") from None
        try:
            self._client = Client(address, timeout=10, set_as_default=False)
            self._client.wait_for_workers(1, timeout=30)
        except (OSError, ValueError) as error:
            raise StreamcorpusError(f"--scheduler {address}: no scheduler with workers: {describe(error)}") from None
        self.width = max(sum(self._client.nthreads().values()), 1)
        self._token, self._setup, self._files = os.urandom(8).hex(), setup, _own_files(setup)
        self._threads = ThreadPoolExecutor(2 * self.width)

    def submit(self, job: Job) -> Future[Done]:
        return self._threads.submit(self._run, job)

    def _run(self, job: Job) -> Done:
        try:
            parcel = _Parcel(self._token, self._setup, self._files, job)
            done: Done = self._client.submit(_run, parcel, pure=False).result()
        except StreamcorpusError:
            raise
        except Exception as error:
            raise StreamcorpusError(f"a job failed on the cluster: {describe(error)}") from None
        return done

    def widen(self, width: int) -> None:
        """The cluster has the size that its owner gave it."""

    def close(self) -> None:
        with suppress(OSError):
            self._client.run(_release, self._token, on_error="ignore")
        self._client.close()
        self._threads.shutdown(wait=False, cancel_futures=True)


def _own_files(setup: Setup) -> dict[str, bytes]:
    """The user's single files that a validator or plugin names. Packages must be installed on the workers."""
    settings, configuration = setup.spec.settings, setup.configuration
    named = [(setup.spec.root, name) for name in (*(settings.worker or ()), *(settings.command or ()))[1:]]
    named += [(setup.spec.root, (settings.call or "").rpartition(":")[0])]
    named += [(configuration.root, plugin) for plugin in configuration.settings.plugins]
    paths = ((name, Path(root, name)) for root, stem in named if stem for name in (stem, f"{stem}.py"))
    return {name: path.read_bytes() for name, path in paths if os.path.isfile(path)}


def _unpacked(parcel: _Parcel, folder: str) -> Setup:
    """The setup as it is where the files are the same here, or else with copies of them in `folder`."""
    setup, spec = parcel.setup, parcel.setup.spec
    if os.path.isdir(spec.root) and _own_files(setup) == parcel.files:
        return setup
    for name, data in parcel.files.items():
        Path(folder, os.path.basename(name)).write_bytes(data)

    def local(name: str) -> str:
        return os.path.basename(name) if name in parcel.files else name

    module, colon, function = (spec.settings.call or "").rpartition(":")
    settings = replace(
        spec.settings,
        call=spec.settings.call and local(module) + colon + function,
        worker=spec.settings.worker and tuple(map(local, spec.settings.worker)),
        command=spec.settings.command and tuple(map(local, spec.settings.command)),
    )
    shared = replace(setup.configuration.settings, plugins=tuple(map(local, setup.configuration.settings.plugins)))
    configuration = Configuration(shared, folder)
    return replace(setup, configuration=configuration, spec=replace(spec, settings=settings, root=folder))


def _run(parcel: _Parcel) -> Done:
    key = parcel.token, threading.get_ident()
    with _starting:
        if key not in _supervisors:
            folder = TemporaryDirectory()
            setup = _unpacked(parcel, folder.name)
            _supervisors[key] = Supervisor(setup), folder
    return _supervisors[key][0].run(parcel.job)


def _release(token: str) -> None:
    for key in [key for key in _supervisors if key[0] == token]:
        supervisor, folder = _supervisors.pop(key)
        supervisor.cancel()
        supervisor.close()
        folder.cleanup()
