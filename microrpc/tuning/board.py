"""One target of a run, with the thread that drives it."""

import contextlib
import os
from collections.abc import Callable

from microrpc.device.remote import Info
from microrpc.errors import MicroRPCError, RemoteError
from microrpc.farm.request import SCHEME
from microrpc.firmware import Firmware
from microrpc.program.loader import first_site, require_loader
from microrpc.session import Session
from microrpc.text import printable
from microrpc.toolchain.options import PathLike
from microrpc.tuning.experiment import Experiment, Variant
from microrpc.tuning.measure import run_trial
from microrpc.tuning.trial import Trial
from microrpc.tuning.worker import Worker

Target = PathLike | Firmware


class TuningBoard:
    """Its methods wait for the device, so they are for tasks that `worker` runs."""

    def __init__(
        self,
        target: Target,
        connect: Callable[[Target], Session],
        failed: Callable[[BaseException], None],
    ) -> None:
        self.name = printable(target.board if isinstance(target, Firmware) else os.fspath(target))
        self.may_queue = self.name.startswith(SCHEME)
        """Whether connecting may wait for a place, perhaps for one that this run holds."""
        self.worker = Worker(failed, self._close)
        self.session: Session | None = None
        self._target, self._connect = target, connect
        self._spoilt = False

    def connect(self) -> tuple[Info, tuple[int, int]]:
        """What it is, and where its modules go."""
        self.session = self._connect(self._target)
        remote = self.session._remote
        require_loader(remote)
        if ".time" not in remote.signatures:
            raise RemoteError(
                f"the firmware on {self.name} cannot time functions. Flash the stock image."
            )
        return remote.info, first_site(remote)

    def prepare(self) -> None:
        """Raises unless the board works, so that no variant is blamed for what came before it."""
        assert self.session
        if not self._spoilt:
            with contextlib.suppress(MicroRPCError):
                self.session.clear()
                self.session.zeros(1, "uint8")  # one round trip
                return
        with contextlib.suppress(RemoteError):  # it answers, but has no way to restart
            self.session.reset()
        self._spoilt = False

    def run(self, experiment: Experiment, variant: Variant) -> Trial:
        session = self.session
        assert session
        self._spoilt = True
        trial = run_trial(session, self.name, experiment, variant)
        # Code that crashed or was stopped may have damaged the stub, or left interrupts masked.
        self._spoilt = trial.status in ("crash", "hang")
        return trial

    def _close(self) -> None:
        if self.session:
            self.session.close()
