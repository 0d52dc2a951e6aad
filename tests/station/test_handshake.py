"""The PLC programs of docs/plc.md, against simulated cameras and a station that go wrong."""

import heapq
import itertools
import random
from collections import Counter

import pytest

from aoi import Result
from aoi.pipeline.station.alarms import Alarms
from aoi.pipeline.station.frames import Frame
from aoi.pipeline.station.judged import JudgedFrame
from aoi.pipeline.station.parts import PartTracker
from aoi.pipeline.station.plc.modbus import Registers
from aoi.pipeline.station.plc.part_signal import PartSignal
from aoi.pipeline.station.plc.triggers import VerdictCode, trigger_in
from aoi.pipeline.station.recipes import Recipe, RecipeBook

HOLD, PARTS, SEEDS = 2.0, 10, 2000
PROGRAMS = "counter", "number", "number in the frame"
ONE_CAMERA = {1: ["top"]}
SEVERAL = {1: ["front", "back"], 2: ["front", "back", "top"], 3: ["back"]}  # by recipe
UNKNOWN = 9


class Line:
    """A PLC, cameras, and a station without its models and store, on a clock of their own.

    Each fault has the chance `trouble`. The PLC reads after every event, and takes the first pass
    that it sees. A frame that names its trigger may come at any time. A camera's other frames keep
    their order, are held up for any time and then come together, and a second one comes before the
    next trigger or not at all. With several recipes, the PLC selects one before each trigger.
    """

    def __init__(
        self,
        seed,
        program,
        trouble,
        recipes=ONE_CAMERA,
        signal_type=PartSignal,
        tracker_type=PartTracker,
    ):
        self.rng, self.program, self.trouble = random.Random(seed), program, trouble
        self.now, self.events, self.order = 0.0, [], itertools.count()
        self.period, self.recipes = self.rng.choice([0.2, 0.7, 1.5, 5]), recipes
        self.signal_type, self.tracker_type = signal_type, tracker_type
        self.cameras = sorted({camera for each in recipes.values() for camera in each})
        self.counter, self.job, self.camera_free = 0, None, dict.fromkeys(self.cameras, 0.0)
        self.open, self.passed, self.through = {}, set(), set()
        self.mixed = 0  # passes in the store that are of several parts' frames
        self.recipe_of, recipe = {}, 1
        for part in range(1, PARTS + 1):
            if len(recipes) > 1 and self.rng.random() < 0.3:
                recipe = UNKNOWN if self.happens() else self.rng.choice(list(recipes))
            self.recipe_of[part] = recipe
        views = [(part, camera) for part in self.recipe_of for camera in self.cameras_of(part)]
        self.faulty = {view for view in views if self.rng.random() < 0.3 / len(self.cameras)}
        self.good = self.recipe_of.keys() - {part for part, _ in self.faulty}
        self.start(is_restart=False)

    def cameras_of(self, part):
        return self.recipes.get(self.recipe_of[part], self.cameras)

    def has_earned_its_pass(self, part):
        """Whether each of its cameras' frames of it has passed, under its own recipe."""
        recipe = str(self.recipe_of[part])
        return all((part, camera, recipe) in self.passed for camera in self.cameras_of(part))

    def run(self):
        for part in range(1, PARTS + 1):
            self.after(part * self.period, self.trigger, part)
            for fault in (self.kill, self.open.clear):  # the second is a restart of the PLC
                if self.happens(0.3):
                    self.after((part + self.rng.random()) * self.period, fault)
        while self.events:
            self.now, _, action, arguments = heapq.heappop(self.events)
            action(*arguments)
            self.tick()
            self.poll()
        return self

    def after(self, seconds, action, *arguments):
        heapq.heappush(self.events, (self.now + seconds, next(self.order), action, arguments))

    def happens(self, times=1.0):
        return self.rng.random() < self.trouble * times

    def duration(self):
        return self.period * self.rng.uniform(0.01, 3 if self.happens() else 0.1)

    # The station.
    def start(self, is_restart=True):
        def clock():
            return self.now

        recipes = [Recipe(str(n), n, dict.fromkeys(used)) for n, used in self.recipes.items()]
        self.signal = self.signal_type(self.counter, HOLD, is_restart, clock, self.cameras)
        self.book = RecipeBook(recipes, self.job, clock=clock)
        self.parts = self.tracker_type(self.signal, self.book)
        self.registers = Registers(self.signal, Alarms(print), self.book)

    def kill(self):
        if self.signal:
            self.counter, self.job, self.signal = self.signal.part, self.book.job, None
            self.open.clear()  # no answer means reject
            self.after(self.rng.uniform(0.5, 3), self.start)

    def receive(self, part, camera, begun):
        number = part if self.program == "number in the frame" else None
        if self.signal:
            frame = Frame("frame", str(part), trigger=number, camera=camera, begun=begun)
            admission = self.parts.admit(frame, self.signal.announce(begun, camera))
            self.after(self.duration(), self.judge, self.signal, admission)
            if not admission.part.is_closed:
                self.after(HOLD + 0.01, self.tick)
        elif number:
            self.after(self.rng.uniform(0, 5), self.receive, part, camera, None)  # it is sent again

    def judge(self, signal, admission):
        if signal is self.signal:
            view = int(admission.frame.content), admission.frame.camera
            verdict = "error" if admission.refusal else "fail" if view in self.faulty else "pass"
            if verdict == "pass":
                self.passed.add((*view, admission.part.job.recipe))
            self.parts.add(admission.part, JudgedFrame(admission.frame, Result(None, verdict, 0)))

    def tick(self):
        if self.signal:
            self.parts.close_due(self.now)
            for ready in self.parts.ready():
                part = self.parts.conclude(ready)
                if part.verdict == "pass" and any(t.numbered or t.plain for t in ready.tickets):
                    self.mixed += len({each.frame.content for each in part.frames}) > 1
                self.signal.give(ready.tickets, part.verdict, 0, False)

    # The cameras.
    def photograph(self, part, camera):
        is_named = self.program == "number in the frame"
        if self.happens() and self.camera_free[camera] < self.now:  # it is held up
            self.camera_free[camera] = self.now + self.period * self.rng.uniform(0, 4)
        for is_second in (False, True)[: 0 if self.happens() else 1 + self.happens()]:
            delay = self.period * self.rng.uniform(0.01, 0.3)
            if is_named:
                self.after(delay + self.duration(), self.receive, part, camera, None)
            elif self.camera_free[camera] > self.now + delay:
                if not is_second:
                    self.after(
                        self.camera_free[camera] - self.now, self.receive, part, camera, None
                    )
            elif is_second:  # its file may be closed only after the next trigger
                self.after(delay + self.duration(), self.receive, part, camera, self.now + delay)
            else:
                self.after(delay, self.receive, part, camera, None)

    # The PLC.
    def trigger(self, part):
        if self.signal and len(self.recipes) > 1:
            assert self.registers.write_h_regs(105, [self.recipe_of[part]], None).ok
        if self.signal and self.program == "counter":
            self.open.clear()
            self.open[part] = self.registers.read_h_regs(2, 1, None).data[0]
            assert self.registers.write_h_regs(0, [0], None).ok
        elif self.signal:
            self.open[part] = part
            assert self.registers.write_h_regs(40, [part], None).ok
            self.after(self.period * 3.5, self.open.pop, part, None)  # its gate
        for camera in self.cameras_of(part):
            self.photograph(part, camera)

    def poll(self):
        if not self.open:
            return
        values = self.registers.read_h_regs(0, 104, None).data
        for part, noted in self.open.items():
            if self.program == "counter":
                is_pass = values[2] == noted + 1 and values[0] == 1
            else:
                is_pass = (noted, 1) in zip(values[40::2], values[41::2])
            if is_pass:
                self.through.add((part, self.has_earned_its_pass(part)))


def outcomes(program, trouble, seeds, **options):
    lines = [Line(seed, program, trouble, **options).run() for seed in range(seeds)]
    counts = Counter("right" if ok else "wrong" for line in lines for _, ok in line.through)
    counts["mixed"] = sum(line.mixed for line in lines)
    return counts + Counter(good=sum(len(line.good) for line in lines))


@pytest.mark.parametrize("program", PROGRAMS)
def test_no_part_goes_through_on_the_verdict_of_another(program):
    counts = outcomes(program, 0.15, SEEDS)
    assert counts["wrong"] == 0 and counts["right"] > 0.2 * counts["good"]


@pytest.mark.parametrize("program", PROGRAMS)
def test_no_part_goes_through_unless_each_camera_passed_it_under_its_recipe(program):
    counts = outcomes(program, 0.06, SEEDS // 2, recipes=SEVERAL)
    assert counts["wrong"] == counts["mixed"] == 0 and counts["right"] > 0.2 * counts["good"]


@pytest.mark.parametrize("recipes", [ONE_CAMERA, SEVERAL])
@pytest.mark.parametrize("program", PROGRAMS)
def test_without_faults_every_good_part_goes_through(program, recipes):
    counts = outcomes(program, 0, 50, recipes=recipes)
    assert counts == {"right": counts["good"], "good": counts["good"]}


def test_the_simulation_catches_a_station_that_only_withdraws_its_verdict():
    class Forgetful(PartSignal):
        def trigger(self, *_):
            self._code = VerdictCode.NONE

    assert outcomes("counter", 0.15, 200, signal_type=Forgetful)["wrong"] > 10


class Lenient(PartTracker):
    def _objections(self, part):
        return ()


class UnderTheLatestRecipe(PartTracker):
    def _job_for(self, *_):
        return self._book.job


@pytest.mark.parametrize("tracker", [Lenient, UnderTheLatestRecipe])
def test_the_simulation_catches_a_station_that_overlooks_a_frame_or_a_change(tracker):
    counts = outcomes(PROGRAMS[2], 0.15, 200, recipes=SEVERAL, tracker_type=tracker)
    assert counts["wrong"] > 2


@pytest.mark.parametrize(
    ("steps", "code"),
    [
        ("trigger a A", VerdictCode.PASS),
        (
            "trigger a trigger A",
            VerdictCode.LATE,
        ),  # the model is slow, and the next frame is missed
        ("trigger trigger a A", VerdictCode.LATE),  # the camera is slow, or has missed a frame
        ("trigger wait trigger a A", VerdictCode.LATE),
        ("trigger trigger a A trigger b B", VerdictCode.LATE),
        ("trigger trigger a A wait trigger b B", VerdictCode.PASS),
        ("a trigger A", VerdictCode.LATE),
        ("a b B", VerdictCode.NONE),
        ("a b B A", VerdictCode.LATE),
        ("a wait b B", VerdictCode.PASS),  # an upload that is stuck holds up no later part
        ("trigger trigger a A b B", VerdictCode.PASS),  # a PLC that has stopped triggering
        ("restart a A", VerdictCode.LATE),
        ("restart wait a A", VerdictCode.PASS),
        ("restart wait trigger a A", VerdictCode.LATE),
        ("restart wait trigger a A trigger b B", VerdictCode.PASS),
    ],
)
def test_register_0_after(steps, code):
    """A small letter is a frame's arrival, and the capital its pass."""
    now, tickets = 0, {}
    signal = PartSignal(0, HOLD, "restart" in steps, lambda: now)
    for step in steps.removeprefix("restart").split():
        now += 10 if step == "wait" else 0.01
        if step == "trigger":
            signal.trigger()
        elif step.isupper():
            signal.give({tickets[step.lower()]: None}, "pass", 0, False)
        elif step != "wait":
            tickets[step] = signal.announce()
    assert signal.read().code == code


def test_a_number_that_a_restarted_plc_uses_again_gets_no_pass_from_its_first_part():
    signal = PartSignal(0, HOLD, False)
    signal.trigger(1), signal.trigger(2), signal.trigger(1)
    signal.give({signal.announce(): 1}, "pass", 0, False)
    assert signal.read().triggers == [
        (1, VerdictCode.LATE),
        (2, VerdictCode.NONE),
        (1, VerdictCode.NONE),
    ]


@pytest.mark.parametrize("passes_first", [True, False])
def test_a_number_that_is_used_again_does_not_show_its_earlier_pass(passes_first):
    signal = PartSignal(0, HOLD, False)
    signal.trigger(1)
    ticket = signal.announce()
    if passes_first:
        signal.give({ticket: None}, "pass", 0, False)
    signal.trigger(2), signal.trigger(1)
    if not passes_first:
        signal.give({ticket: None}, "pass", 0, False)
    codes = [code for number, code in signal.read().triggers if number == 1]
    assert codes == [VerdictCode.NONE, VerdictCode.LATE]


def test_the_trigger_in_a_name():
    names = "trigger-7.jpg", "a/b_trigger-007_2.bmp", "trigger-7/1.jpg", "retrigger-7.jpg", "7.jpg"
    assert list(map(trigger_in, names)) == [7, 7, None, None, None]
