"""Images as images."""

import base64
import io

import numpy as np
import pytest
from PIL import Image

from batchviz.ui.batch.images import data_url, describe_stack, is_image


def decoded(array):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(data_url(array).partition(",")[2]))))


def test_channel_first_and_last_give_the_same_picture():
    image = np.random.default_rng(0).integers(0, 256, (10, 12, 3), np.uint8)
    assert (decoded(image) == image).all()
    assert (decoded(image.transpose(2, 0, 1)) == image).all()


@pytest.mark.parametrize("shape", [(4, 8, 9), (8, 9, 4), (4, 8, 9, 1), (4, 8, 9, 3), (4, 3, 8, 9)])
def test_stacked_frames_lie_two_to_a_row(shape):
    assert decoded(np.zeros(shape)).shape[:2] == (8 + 2 + 8, 9 + 2 + 9)


@pytest.mark.parametrize("shape", [None, (), (177,), (2, 2, 3), (4, 100), (64, 64, 64), (0, 9, 9)])
def test_other_arrays_are_not_pictures(shape):
    assert not is_image(shape)


def test_a_stack_says_which_of_its_images_are_shown():
    assert describe_stack((84, 84, 3)) == ""
    assert describe_stack((8, 84, 84)) == "images 4 to 7 of a stack of 8, in reading order"
