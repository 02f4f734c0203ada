"""The dashboard in Chromium, against the server that TestTenThousandModels starts."""

from playwright.sync_api import Page, expect
from test_dashboard_fixtures import URL, model_row, panel

pytest_plugins = ["test_dashboard_fixtures"]


def test_many_models_are_searched_and_a_broken_one_says_why(page: Page) -> None:
    page.goto(URL)
    models = panel(page, "Models")
    names = models.get_by_role("heading", level=3)
    expect(names).to_have_count(50)
    expect(names.first).to_have_text("whole")
    expect(models).to_contain_text("9,951 more")
    expect(model_row(page, "m0000")).to_contain_text("not a GGUF file")

    search = models.get_by_role("searchbox", name="Find a model")
    search.fill("M777")
    expect(names).to_have_text([f"m777{i}" for i in range(10)])
    search.fill("nothing")
    expect(models).to_contain_text("No model has that in its name.")
