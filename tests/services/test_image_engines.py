"""A job with an image goes only to a node that has its engine."""

import pytest

from covey_schemas.allocations import ExplainWait
from covey_schemas.capabilities import APPTAINER, IMAGES, PODMAN
from tests.services.test_large_data_sets import join


@pytest.mark.parametrize(
    ("image", "lacking", "wrong", "right"),
    [
        ("train.sif", "Apptainer", (IMAGES, PODMAN), APPTAINER),
        ("./rootfs", "Apptainer", (IMAGES, PODMAN), APPTAINER),
        ("team/model:2", "rootless podman", (IMAGES, APPTAINER), PODMAN),
        ("docker://team/model", "Apptainer or podman", (), PODMAN),
    ],
)
def test_it_waits_for_its_engine_and_says_so(story, image, lacking, wrong, right):
    join(story, "a", [], capabilities=wrong)
    why = story.ask(ExplainWait(story.submit(image=image)))
    assert f"its image needs {lacking}, which a lacks" in why.reason.message
    assert "PATH" in why.remedy and not story.start_all()
    assert ("root's jobs" in why.remedy) == (right == PODMAN)
    join(story, "a", [], capabilities=(IMAGES, right))
    assert [process.image for process in story.start_all()] == [image]
