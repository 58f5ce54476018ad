import pytest

from tests.services.story import Story


@pytest.fixture
def story(monkeypatch):
    """Set up after `monkeypatch`, so that a patched limit still holds for the last check."""
    story = Story()
    yield story
    story.check_against_the_log()
