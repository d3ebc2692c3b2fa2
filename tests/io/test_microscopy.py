"""ImageJ, OME, pyramids and the makers' own formats."""

import struct
import sys

import numpy as np
import pytest
import tifffile

import morphora as mo
from morphora.images.preparation import Preparation
from morphora.io.read import ImageFile

STACK = np.random.default_rng(0).integers(1, 255, (5, 10, 12), dtype=np.uint8)
GREY = STACK[0]


def imagej(path, pixels, *lines, **tags):
    text = "\n".join(["ImageJ=1.53t", *lines, ""])
    tifffile.imwrite(path, pixels, description=text, metadata=None, **tags)
    return mo.read_image(path)


@pytest.mark.parametrize(
    ("unit", "length"),
    [
        *[(unit, 1e-3) for unit in ("um", "\\u00B5m", "Microns", "micrometre", "micrometers")],
        *[("\\u00C5", 1e-7), ("nanometer", 1e-6), ("inches", 25.4), ("meter", 1e3), ("pixel", 1)],
    ],
)
def test_units_in_any_spelling(tmp_path, unit, length):
    image = imagej(tmp_path / "a.tif", GREY, f"unit={unit}", resolution=(2, 4))
    np.testing.assert_allclose(image.spacing, [length / 4, length / 2])


def test_a_dpi_or_a_square_pixel_without_a_unit_is_no_size(tmp_path):
    assert imagej(tmp_path / "a.tif", GREY, "unit=pixel").affine is None
    tifffile.imwrite(tmp_path / "b.tif", GREY, resolution=(300, 300))
    assert mo.read_image(tmp_path / "b.tif").affine is None


@pytest.mark.parametrize("name", ["a.tif", "a.ome.tif"])
@pytest.mark.parametrize("steps", [(3e-7, 2e-7), (0.004, 0.0003, 0.0002), (0.7, 2.5)])
def test_a_written_tiff_keeps_its_spacing(tmp_path, name, steps):
    values = STACK if len(steps) == 3 else GREY
    mo.write_image(mo.Image(values, np.diag([*steps, 1])), tmp_path / name)
    np.testing.assert_allclose(mo.read_image(tmp_path / name).spacing, steps, rtol=1e-6)
    assert tifffile.TiffFile(tmp_path / name).is_ome == (".ome" in name)


def test_imagej_shows_values_through_a_calibration_and_never_a_lut(tmp_path):
    path, table = tmp_path / "a.tif", np.tile(np.arange(256, dtype=np.uint16)[::-1] * 256, (3, 1))
    np.testing.assert_array_equal(imagej(path, GREY, colormap=table), mo.Image(GREY))
    np.testing.assert_array_equal(imagej(path, GREY, photometric="miniswhite"), mo.Image(GREY))
    found = imagej(path, GREY, "cf=1", "c0=2", "c1=-1.5", "c2=0.25")
    np.testing.assert_allclose(found, 2 - 1.5 * GREY + 0.25 * GREY * GREY.astype(float))
    with pytest.raises(mo.InputError, match="calibration"):
        imagej(path, GREY, "cf=22")


@pytest.mark.parametrize("kind", [np.uint16, np.float32])
def test_a_fourth_channel_of_measurements_is_no_opacity(tmp_path, kind):
    values = np.moveaxis(STACK[:4] / 255 if kind is np.float32 else STACK[:4], 0, -1).astype(kind)
    values[:5, :, 3] = 0
    tifffile.imwrite(tmp_path / "a.tif", values, photometric="rgb")
    np.save(tmp_path / "a.npy", values)
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(mo.read_image(path), mo.Image(values, channel_axis=-1))


@pytest.mark.parametrize("where", ["each", "first", "companion"])
def test_a_linked_set_is_one_sample_wherever_its_description_is(tmp_path, where):
    names = [f"z{z}.ome.tif" for z in range(len(STACK))]
    links = "".join(
        f'<TiffData FirstZ="{z}"  IFD="0"><UUID FileName="{name}">urn:uuid:{z}</UUID></TiffData>'
        for z, name in enumerate(names)
    )
    body = (
        '<Image ID="Image:0"><Pixels DimensionOrder="XYZCT" Type="uint8" SizeX="12" SizeY="10" '
        f'SizeZ="5" SizeC="1" SizeT="1"><Channel SamplesPerPixel="1"/>{links}</Pixels></Image>'
    )
    (tmp_path / "set.companion.ome").write_text(f'<OME UUID="urn:uuid:c">{body}</OME>')
    holder = names[0] if where == "first" else "set.companion.ome"
    for z, name in enumerate(names):
        inner = (
            body if where == "each" or name == holder else f'<BinaryOnly MetadataFile="{holder}"/>'
        )
        text = f'<?xml version="1.0"?><OME UUID="urn:uuid:{z}">{inner}</OME>'
        tifffile.imwrite(tmp_path / name, STACK[z], description=text, metadata=None)
    (file,) = mo.load_dataset(tmp_path, labelled=False).images
    np.testing.assert_array_equal(file, mo.Image(STACK))
    np.testing.assert_array_equal(mo.read_image(tmp_path / names[2]), mo.Image(STACK))


def pyramid(path, kind):
    """Each level has a grey of its own, which tells which was read."""
    levels = [np.full((512 >> n, 4096 >> n), 10 + n, np.uint8) for n in range(4)]
    options = {"tile": (64, 64), "compression": "zlib"}
    with tifffile.TiffWriter(path, ome=kind == "ome") as file:
        if kind == "ome":
            sizes = {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.25}
            file.write(levels[0], subifds=3, metadata=sizes, **options)
        else:
            options["metadata"] = None
            text = "Aperio Image Library v12\n4096x512|MPP = 0.25" if kind == "svs" else None
            file.write(levels[0], description=text, **options)
        if kind == "svs":
            file.write(levels[3][::2, ::2], description="Aperio thumbnail", metadata=None)
        for level in levels[1:]:
            file.write(level, subfiletype=int(kind != "svs"), **options)
    return path


@pytest.mark.parametrize("kind", ["ome", "svs", "pages"])
def test_a_pyramid_is_read_at_the_level_that_the_work_needs(tmp_path, kind):
    path = pyramid(tmp_path / "a.tif", kind)
    images = [mo.read_image(path), mo.read_image(path, resolution=1500), ImageFile(path).load()]
    assert [round(image.pixels.max() * 255) for image in images] == [10, 11, 12]
    for image in images:
        extent = image.spacing * image.shape
        np.testing.assert_allclose(
            extent, np.multiply([512, 4096], 1 if kind == "pages" else 25e-5)
        )
    fine = Preparation.fit([ImageFile(path)], intensity=1, resolution=2048).loaded(ImageFile(path))
    assert fine.shape == (256, 2048)


def test_a_slide_past_the_limits_is_read_as_an_overview_with_its_mask(tmp_path, monkeypatch):
    monkeypatch.setattr("morphora.io.formats.axes.MAX_PICTURE_PIXELS", 2**20)
    monkeypatch.setattr("morphora.io.formats.axes._OVERVIEW_VALUES", 2**17)
    drawn = np.zeros((512, 4096), np.uint8)
    drawn[:256] = 1
    mo.write_image(drawn, tmp_path / "m.png")
    image = mo.read_image(pyramid(tmp_path / "a.svs", "svs"), tmp_path / "m.png")
    np.testing.assert_array_equal(image.mask, drawn[::4, ::4])


@pytest.mark.parametrize("version", [2, 3])
def test_ome_zarr(tmp_path, version):
    zarr = pytest.importorskip("zarr")
    group = zarr.open_group(tmp_path / "a" / "x.ome.zarr", mode="w", zarr_format=version)
    values = np.stack([STACK, 255 - STACK])[None]
    group["0"], group["1"] = values, values[..., ::2, ::2]
    axes = [{"name": "t", "type": "time"}, {"name": "ch", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"]
    levels = [
        {"path": str(n), "coordinateTransformations": [{"scale": [1, 1, 5, 1 + n, 1 + n]}]}
        for n in range(2)
    ]
    described = {"multiscales": [{"axes": axes, "datasets": levels}]}
    group.attrs.update(described if version == 2 else {"ome": described})
    for source in (tmp_path / "a", tmp_path / "a" / "x.ome.zarr"):
        (file,) = mo.load_dataset(source, labelled=False).images
        np.testing.assert_array_equal(file, mo.Image(values[0], channel_axis=0))
    np.testing.assert_allclose(mo.read_image(file.path, resolution=6).spacing, [5e-3, 2e-3, 2e-3])
    file.path.rename(file.path.with_name("bare"))
    assert mo.load_dataset(tmp_path).names == ["a/bare"]


@pytest.mark.parametrize(("shape", "chunk"), [((256, 256, 512), 256), ((64, 64, 64), 4)])
def test_an_empty_zarr_store_cannot_claim_much(tmp_path, shape, chunk):
    group = pytest.importorskip("zarr").open_group(tmp_path / "a.zarr", mode="w")
    group.create_array("0", shape=shape, dtype="f8", chunks=(chunk, chunk, 4))
    group.attrs["multiscales"] = [{"axes": list("zyx"), "datasets": [{"path": "0"}]}]
    with pytest.raises(mo.InputError, match="header claims"):
        mo.read_image(tmp_path / "a.zarr")


def test_czi(tmp_path):
    czi = pytest.importorskip("pylibCZIrw.czi")
    with czi.create_czi(str(tmp_path / "a.czi")) as file:
        for z, c in np.ndindex(5, 2):
            file.write(STACK[z] // (c + 1), plane={"Z": z, "C": c})
        file.write_metadata(scale_x=1e-7, scale_y=2e-7, scale_z=1e-6)
    image = mo.read_image(tmp_path / "a.czi")
    np.testing.assert_array_equal(image, mo.Image([STACK, STACK // 2], channel_axis=0))
    np.testing.assert_allclose(image.spacing, [1e-3, 2e-4, 1e-4])
    with czi.create_czi(str(tmp_path / "b.czi")) as file:
        file.write(np.dstack(STACK[:3]))
    np.testing.assert_array_equal(mo.read_image(tmp_path / "b.czi").planes, mo.Image(STACK[2::-1]))


def test_lif(tmp_path):
    pytest.importorskip("liffile")
    dimensions = "".join(
        f'<DimensionDescription DimID="{number}" NumberOfElements="{count}" Origin="0" Unit="m" '
        f'Length="{(count - 1) * number * 1e-6}" BytesInc="{stride}" BitInc="0"/>'
        for number, count, stride in zip((3, 2, 1), STACK.shape, STACK.strides, strict=True)
    )
    channel = (
        '<ChannelDescription DataType="0" ChannelTag="0" Resolution="8" NameOfMeasuredQuantity="" '
        'Min="0" Max="255" Unit="" LUTName="Gray" IsLUTInverted="0" BytesInc="0" BitInc="0"/>'
    )
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="a"><Children><Element Name="b"><Data>'
        f"<Image><ImageDescription><Channels>{channel}</Channels><Dimensions>{dimensions}"
        f'</Dimensions></ImageDescription></Image></Data><Memory Size="{STACK.size}" '
        'MemoryBlockID="M"/></Element></Children></Element></LMSDataContainerHeader>'
    )
    (tmp_path / "a.lif").write_bytes(
        struct.pack("<IIBI", 0x70, 2 * len(xml) + 5, 0x2A, len(xml))
        + xml.encode("utf-16-le")
        + struct.pack("<IIBQBI", 0x70, 16, 0x2A, STACK.size, 0x2A, 1)
        + b"M\0"
        + STACK.tobytes()
    )
    image = mo.read_image(tmp_path / "a.lif")
    np.testing.assert_array_equal(image, mo.Image(STACK))
    np.testing.assert_allclose(image.spacing, [3e-3, 2e-3, 1e-3])


@pytest.mark.parametrize(
    ("suffix", "module"),
    [("czi", "pylibCZIrw.czi"), ("nd2", "nd2"), ("lif", "liffile"), ("zarr", "zarr")],
)
def test_a_missing_library_names_the_extra(tmp_path, monkeypatch, suffix, module):
    monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / f"a.{suffix}").write_bytes(b"1234")
    with pytest.raises(mo.InputError, match=r"morphora\[microscopy\]"):
        mo.read_image(tmp_path / f"a.{suffix}")
