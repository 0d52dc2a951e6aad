from markdown_it import MarkdownIt

from aoi.pipeline.evaluation.comparison import Comparison
from aoi.pipeline.evaluation.comparison_text import Assessment, as_markdown, as_text
from aoi.pipeline.evaluation.uncertainty import MetricChange

NASTY = "`x` | <img src=x> [a](b) @all \x1b[2J\n# h"


def test_users_text_stays_text():
    change = MetricChange(f"ap33/{NASTY}", 1, 0.5, -0.5, -0.6, -0.4, "worse")
    box = {"image": NASTY, "label": NASTY, "x1": 0, "y1": 0, "x2": 1, "y2": 1}
    comparison = Comparison(
        "defects", "worse", 9, {"old": 1, "new": 0}, "image", 9, [change], [box], [], []
    )
    verdict = Assessment("line", comparison=comparison, changes=[NASTY])
    page = MarkdownIt().enable("table").render(as_markdown(verdict, NASTY, "b"))
    assert not any(tag in page for tag in ("<img", "<a ", "<h1"))
    assert page.count("<td") == 6 and "<strong>worse</strong>" in page
    assert "\x1b" not in as_text(verdict, "a", "b")
