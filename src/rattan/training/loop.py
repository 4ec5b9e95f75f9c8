"""The training loop: steps, reports, dev checks and checkpoints, each at its time."""

import math
import time

from rattan.display import Display
from rattan.errors import RattanError
from rattan.runtime.team import Team
from rattan.training.checkpoint import Checkpoints, Progress
from rattan.training.helper import Order
from rattan.training.interrupts import deferred_interrupts
from rattan.training.metrics_log import MetricsLog
from rattan.training.preparation import Prepared
from rattan.training.schedules import learning_rate
from rattan.training.stepper import Stepper
from rattan.training.validation import DevScore

_ROWS_PER_CHECKPOINT = 10
_SECONDS_PER_CHECKPOINT = 180
_MOST_SKIPPED_IN_A_ROW = 10
_SECONDS_TO_FINISH = 4


class Loop:
    def __init__(
        self,
        prepared: Prepared,
        stepper: Stepper,
        team: Team,
        checkpoints: Checkpoints,
        progress: Progress,
        display: Display,
        seconds_to_start: float,
    ) -> None:
        self._prepared = prepared
        self._settings = prepared.record.settings
        self._stepper, self._order, self._learner = stepper, stepper.order, stepper.learner
        self._team = team
        self._record = prepared.record
        self._checkpoints = checkpoints
        self._progress = progress
        self._display = display
        self._first_step, self._first_seconds = progress.step, progress.seconds
        self._origin = time.perf_counter() - progress.seconds
        self._saved_seconds = progress.seconds
        self._seconds_allowed = self._time_allowed(seconds_to_start)
        self._time_spent = min(1, progress.seconds / self._seconds_allowed)

    def run(self) -> None:
        """Train until the steps, the time or patience run out. An interrupt saves first."""
        settings, progress = self._settings, self._progress
        with (
            MetricsLog(self._prepared.folder, progress) as log,
            self._display.training(progress.step, settings.num_train_steps),
            deferred_interrupts() as interrupted,
        ):
            if self._prepared.record.fingerprints.get("parent") and progress.best is None:
                # So that fine-tuning never keeps weights that are worse than those it began with.
                self._check(log, is_regular=True)
            while not progress.is_over(settings):
                self._step()
                progress.step += 1
                progress.final = None
                self._keep_time()
                is_save_due = self._report_and_check(log)
                if interrupted.is_set():
                    self._save(log)
                    self._display.say(f"Saved at step {progress.step}. The same command resumes.")
                    self._team.share(None)
                    raise KeyboardInterrupt
                if is_save_due:
                    self._save(log)
        if progress.is_out_of_patience(settings):
            self._display.say(f"Stopped early: no gain in {settings.patience} dev checks.")

    def _step(self) -> None:
        step, record = self._progress.step, self._record
        is_compiled = record.compiled and step >= record.compiled_from
        self._team.share(Order(step, self._time_spent, is_compiled))
        if is_compiled and not self._learner.is_compiled and not self._stepper.compile():
            self._record = record.model_copy(update={"compiled": False})
            self._prepared.folder.write_record(self._record)
        self._stepper.step(step, self._time_spent)

    def _time_allowed(self, seconds_to_start: float) -> float:
        """For the updates and the dev checks: never under half of the limit."""
        limit = 60 * (self._settings.minutes or math.inf)
        if seconds_to_start > limit / 2:
            self._display.say(
                f"Getting ready took {seconds_to_start:.0f} of the {limit:.0f} seconds. "
                "Training gets half of them all the same, so the run will be late."
            )
        return max(limit - seconds_to_start - _SECONDS_TO_FINISH, limit / 2)

    def _keep_time(self) -> None:
        settings, progress, prepared = self._settings, self._progress, self._prepared
        if settings.minutes:
            # The last dev check and the test, as so many steps' worth of tokens.
            tokens = prepared.dev.tokens + (prepared.test.tokens if prepared.test else 0)
            steps = tokens / self._order.tokens_per_step * (1 + settings.beam_width) / 2
            # The first steps are slow, and would make the estimate swallow the whole time.
            seconds = max(
                self._seconds_allowed - steps * self._pace(), self._seconds_allowed * 2 / 3
            )
            self._time_spent = max(self._time_spent, self._seconds() / seconds)
            progress.minutes_used_up = settings.minutes if self._time_spent >= 1 else None
        reached = int(min(1, self._time_spent) * settings.num_train_steps)
        self._display.reach(max(progress.step, reached))

    def _pace(self) -> float:
        """Seconds a step, in this sitting."""
        return (self._seconds() - self._first_seconds) / (self._progress.step - self._first_step)

    def _report_and_check(self, log: MetricsLog) -> bool:
        """Do what is due after this step, and say whether a checkpoint is."""
        settings, step = self._settings, self._progress.step
        is_last = step == settings.num_train_steps or self._time_spent >= 1
        is_check_due = step % settings.steps_per_external_eval == 0
        if is_last or step % settings.steps_per_stats == 0:
            self._report(log)
        if is_last or is_check_due:
            self._check(log, is_regular=is_check_due)
        if is_last or is_check_due or step % (_ROWS_PER_CHECKPOINT * settings.steps_per_stats) == 0:
            self._checkpoints.show(step, is_checked=is_last or is_check_due)
            return True
        return self._seconds() - self._saved_seconds > _SECONDS_PER_CHECKPOINT

    def _report(self, log: MetricsLog) -> None:
        progress = self._progress
        totals = self._learner.take_totals()
        now = self._seconds()
        speed = totals.tokens / (now - progress.last_row_seconds)
        progress.last_row_seconds = now
        loss = totals.loss / totals.tokens if totals.updates else None
        figures = {
            "loss": loss,
            "target_tokens_per_second": round(speed, 1),
            "learning_rate": learning_rate(progress.step - 1, self._settings, self._time_spent),
            "gradient_norm": totals.gradient_norm / totals.updates if totals.updates else None,
            "skipped_updates": int(totals.skipped),
            "epoch": round(progress.step / self._order.steps_per_epoch, 3),
        }
        log.write(progress.step, now, figures)
        seconds_left = self._pace() * (self._settings.num_train_steps - progress.step)
        if self._time_spent:
            seconds_left = min(seconds_left, max(0, now / self._time_spent - now))
        self._display.report(progress.step, loss, speed, seconds_left)
        if totals.skipped:
            self._display.say(f"Skipped {totals.skipped:.0f} updates that were not finite.")
        self._stop_if_diverged()

    def _check(self, log: MetricsLog, *, is_regular: bool) -> None:
        progress, learner, dev = self._progress, self._learner, self._prepared.dev
        self._stop_if_diverged()
        with learner.as_kept() as network:
            score = dev.judge(network, learner.machine, progress.step)
        is_best = score.beats(progress.best, self._settings.best_metric)
        self._note(score, is_best=is_best, is_regular=is_regular)
        figures = {"dev_perplexity": score.perplexity, "dev_bleu": score.bleu}
        log.write(progress.step, self._seconds(), figures)
        self._display.say(
            f"step {progress.step}: dev perplexity {score.perplexity:.2f}, "
            f"{dev.label} {score.bleu:.2f}{' (best)' if is_best else ''}"
        )

    def _note(self, score: DevScore, *, is_best: bool, is_regular: bool) -> None:
        progress = self._progress
        if not is_regular:
            progress.final = score
        elif is_best:
            progress.best, progress.checks_since_best = score, 0
            self._checkpoints.keep_as_best()
        else:
            progress.checks_since_best += 1

    def _save(self, log: MetricsLog) -> None:
        self._stop_if_diverged()
        self._progress.seconds = self._saved_seconds = self._seconds()
        self._progress.metrics_bytes = log.size
        self._checkpoints.save(self._progress)

    def _stop_if_diverged(self) -> None:
        if self._learner.skipped_in_a_row() >= _MOST_SKIPPED_IN_A_ROW:
            raise RattanError(
                f"training diverged: by step {self._progress.step} {_MOST_SKIPPED_IN_A_ROW} "
                "updates in a row were not finite; any earlier checkpoint is intact, but start "
                "afresh with a lower --learning-rate"
            )

    def _seconds(self) -> float:
        """Time spent training, over all the sittings of this run."""
        return time.perf_counter() - self._origin
