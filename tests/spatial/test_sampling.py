import numpy as np
import pytest

import onnxide
from tests.rig.models import assert_close, check, make_model, node, reference
from tests.spatial.draws import Draw, int64, seeds


@seeds(9)
def test_grid_sample(gpu, seed):
    draw = Draw(seed)
    mode = ["nearest", "linear", "cubic"][seed % 3]
    padding = ["zeros", "border", "reflection"][seed // 3 % 3]
    rank = 2 if mode == "cubic" else draw.randint(2, 3)
    feeds = {"x": draw.normal(2, 3, *draw.sizes(rank, 2, 6))}
    feeds["grid"] = draw.normal(2, *draw.sizes(rank, 1, 5), rank, scale=1.5)
    attributes = {"mode": mode, "padding_mode": padding, "align_corners": draw.flag()}
    draw.check(gpu, node("GridSample", "x grid", **attributes), feeds)


@pytest.mark.parametrize(("rank", "mode"), [(1, "linear"), (3, "cubic")])
def test_grid_sample_ranks_that_onnxruntime_lacks(gpu, rank, mode):
    draw = Draw(0)
    feeds = {"x": draw.normal(1, 2, *[4] * rank), "grid": draw.normal(1, *[3] * rank, rank)}
    model = make_model(node("GridSample", "x grid", mode=mode), feeds)
    assert_close(gpu.run(model, feeds), reference(model, feeds))


@seeds(4)
def test_affine_grid(gpu, seed):
    draw, rank = Draw(seed), 2 + seed % 2
    feeds = {"theta": draw.normal(2, rank, rank + 1), "size": int64(2, 3, *draw.sizes(rank, 2, 6))}
    check(gpu, node("AffineGrid", "theta size", align_corners=seed // 2 % 2), feeds)


def draw_boxes(draw, count):
    """Corners, some of them outside an image of 18 by 22."""
    starts = draw.normal(count, 2, scale=8, mean=6)
    return np.concatenate([starts, starts + np.abs(draw.normal(count, 2, scale=14))], 1)


@seeds(6)
def test_roi_align(gpu, seed):
    draw = Draw(seed)
    feeds = {"x": draw.normal(2, 3, 9, 11), "rois": draw_boxes(draw, 7)}
    feeds["images"] = int64(*draw.sizes(7, 0, 1))
    attributes = {"mode": ["avg", "max"][seed % 2], "sampling_ratio": draw.choice([0, 0, 1, 3])}
    attributes |= {"output_height": draw.randint(1, 4), "output_width": draw.randint(1, 4)}
    if seed % 3:
        attributes["coordinate_transformation_mode"] = draw.choice(
            ["half_pixel", "output_half_pixel"]
        )
    align = node("RoiAlign", "x rois images", spatial_scale=0.5, **attributes)
    draw.check(gpu, align, feeds, opset=16 if seed % 3 else 10)


@seeds(2)
def test_max_roi_pool(gpu, seed):
    draw = Draw(seed)
    rois = np.concatenate(
        [np.float32(draw.sizes(9, 0, 1))[:, None], draw_boxes(draw, 9).round()], 1
    )
    pool = node("MaxRoiPool", "x rois", pooled_shape=draw.sizes(2, 1, 4), spatial_scale=0.5)
    draw.check(gpu, pool, {"x": draw.normal(2, 3, 9, 11, mean=-2), "rois": rois}, opset=21)


def test_huge_region_ends(gpu):
    feeds = {"x": np.ones((1, 1, 4, 4), np.float32), "rois": np.float32([[0, 0, 1e6, 1e6]])}
    model = make_model(node("RoiAlign", "x rois images"), feeds, {"images": int64(0)})
    # Five samples along each axis, of a million, touch the image.
    assert_close(gpu.run(model, feeds)["y"], np.float32([[[[25e-12]]]]), atol=0)


def test_batch_index_out_of_range(gpu):
    feeds = {"x": Draw(0).normal(2, 1, 4, 4), "rois": np.float32([[0, 0, 2, 2]]), "i": int64(2)}
    with pytest.raises(onnxide.Error, match="batch index is out of range"):
        gpu.run(make_model(node("RoiAlign", "x rois i"), feeds), feeds)


def test_sampling_ratio_past_the_limit(gpu):
    feeds = {"x": Draw(0).normal(1, 1, 4, 4), "rois": np.float32([[0, 0, 2, 2]]), "i": int64(0)}
    with pytest.raises(onnxide.LimitError, match="sampling_ratio"):
        gpu.run(make_model(node("RoiAlign", "x rois i", sampling_ratio=2**31), feeds), feeds)
