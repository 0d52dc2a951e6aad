"""Two clones that work at once keep all of each other's work."""

import pytest

from aoi.project import params_file
from aoi.project.guards.merging import Sides, merge_file
from tests.helpers import put
from tests.project.team import LABELS, Clone, put_photos

PULL = "pull", "--no-rebase", "--no-edit"


def test_a_pull_holds_both_sides_photos_and_so_does_the_colleague_after_it(behind):
    behind.git(*PULL)
    behind.repro("ingest")
    assert len(behind.table("images")) == 17
    assert behind.git("status", "--porcelain", "data") == ""
    behind.commit()
    behind.publish()
    colleague = Clone(behind.root.with_name("first"))
    assert "run `dvc pull`" in colleague.git(*PULL)
    assert colleague.photos() == 14 and "has not been pulled" in colleague.check(status=2)
    colleague.sh("dvc", "pull", "data/raw/line.dvc")
    colleague.check()
    assert colleague.photos() == 17


def test_a_rebase_of_two_commits_holds_all_photos(behind):
    behind.add_day("thu", 1)
    behind.git("pull", "--rebase")
    behind.check()
    assert behind.photos() == behind.versioned_photos() == 18


def test_without_the_remote_the_merge_stops_and_is_finished_later(behind):
    store = behind.root.with_name("store")
    away = store.rename(store.with_name("away"))
    assert "aoi merge" in behind.git(*PULL, status=1)
    assert "unmerged" in behind.check(status=2)
    behind.aoi("merge", status=2)
    behind.commit()  # without a look at the conflict
    assert "unmerged" in behind.check(status=2)
    away.replace(store)
    behind.aoi("merge")
    behind.check()
    assert behind.photos() == behind.versioned_photos() == 17


def test_only_the_file_that_both_changed_needs_a_choice(team):
    for clone, label, gone in zip(team, ("Diodes", "DIODES"), (1, 2)):
        clone.check()
        put(clone.raw, "mon/0.csv", LABELS.format("mon/0.png", label))
        for name in (f"{gone}.png", f"{gone}.csv", "3.png", "3.csv"):
            (clone.raw / "mon" / name).unlink()
        put_photos(clone.raw, "both", 1)
        clone.add_day(f"day-{gone}", 2)
    first, second = team
    first.publish()
    printed = second.git(*PULL, status=1)
    assert "1 problem" in printed and "mon/0.csv" in printed
    second.aoi("merge", status=2)
    second.aoi("merge", "--keep", "theirs")
    second.git("commit", "--no-edit")
    assert "Warning" not in second.check()
    assert second.photos() == 11 - 3 + 1 + 4 and "Diodes" in (second.raw / "mon/0.csv").read_text()


def test_a_dataset_that_both_sides_made_holds_both_sides_photos(team, tmp_path):
    for clone, day in zip(team, ("tue", "wed")):
        source = put_photos(tmp_path / day, day, 2)
        clone.aoi("add", "new", source, "--task", "components", "--set", "split.method=hash")
        clone.commit()
    first, second = team
    first.sh("dvc", "push", "data/raw/new.dvc")
    first.git("push", "-q")
    second.git(*PULL)
    assert len(list((second.root / "data/raw/new").rglob("*.png"))) == 4


@pytest.mark.parametrize(
    "rule", ["", "/reports/** merge=aoi-ours\n"], ids=["renewed", "old branch"]
)
def test_a_merge_keeps_edits_to_own_reports_and_does_not_stop_at_results(team, rule):
    first, second = team
    for clone, (old, new) in zip(team, [("one", "ONE"), ("five", "FIVE")]):
        notes = clone.root / "reports/line/notes.md"
        notes.write_text(notes.read_text().replace(old, new))
        for path in ("reports/line/metrics.json", "reports/own/metrics.json"):
            put(clone.root, path, new)
        clone.commit()
    first.git("push", "-q")
    put(second.root, ".git/info/attributes", rule)
    second.git(*PULL, status=1)
    assert (second.root / "reports/line/notes.md").read_text() == "ONE\ntwo\nthree\nfour\nFIVE\n"
    assert second.git("diff", "--name-only", "--diff-filter=U") == "reports/own/metrics.json\n"
    assert "ONE" in (second.root / "reports/own/metrics.json").read_text()


def test_the_lock_keeps_what_only_the_other_side_ran(tmp_path):
    def lock(a, b, own):
        return (
            "schema: '2.0'\nstages:\n"
            f"  train@a: {{cmd: aoi stage train a, run: {a}}}\n"
            f"  train@b: {{cmd: aoi stage train b, run: {b}}}\n"
            f"  own: {{cmd: make, run: {own}}}\n"
        )

    merged = merge_file(tmp_path / "dvc.lock", Sides(lock(0, 0, 0), lock(1, 0, 0), lock(2, 2, 2)))
    assert params_file.parse(merged) == params_file.parse(lock(1, 2, 2))


def test_a_commit_after_a_refused_run_does_not_drop_the_colleagues_photos(behind):
    put_photos(behind.raw, "thu", 1)
    assert "did not follow" in behind.git(*PULL)
    behind.sh("dvc", "commit", "-f", "data/raw/line.dvc")  # as `dvc repro` may do before the check
    behind.sh("dvc", "repro", "check", status=255)
    behind.commit()
    assert behind.photos() == 15 and behind.versioned_photos() == 17


def test_a_checkout_deletes_no_file_that_is_in_no_commit(behind):
    new = put(behind.raw, "thu/moved.png", (behind.raw / "mon/0.png").read_bytes())
    assert "did not follow" in behind.git("checkout", "-q", "HEAD~1")
    assert new.exists() and "differs" in behind.check(status=2)
    new.unlink()
    behind.git("checkout", "-q", "main")
    behind.git("checkout", "-q", "HEAD~1")
    assert behind.photos() == 11
