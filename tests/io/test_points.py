import json

import numpy as np
import pytest
import SimpleITK
import tifffile

import morphora as mo

RAS = np.array([[1.5, -2, 3], [-4, 5.25, 6]])
FIDUCIALS = "# Markups fiducial file version = 4.10\r\n{}# columns = id,x,y,z,ow,ox,oy,oz\r\n"
FILES = {
    "old.fcsv": FIDUCIALS.format("# CoordinateSystem = 0\r\n") + "a,1.5,-2,3\r\nb,-4,5.25,6\r\n",
    "bare.fcsv": FIDUCIALS.format("") + "a,1.5,-2,3\nb,-4,5.25,6\n,,,\n",
    "one.fcsv": FIDUCIALS.format("# CoordinateSystem = 1,,,\n") + "a,-1.5,2,3\nb,4,-5.25,6\n",
    "new.fcsv": FIDUCIALS.format("# CoordinateSystem = LPS\n") + "a,-1.5,2,3\nb,4,-5.25,6\n",
    "micro.mrk.json": '{"markups": [{"type": "Line", "coordinateUnits": "um", "controlPoints": '
    '[{"position": [-1500, 2000, 3000]}, {"position": [4000, -5250, 6000]}]}]}',
    "elastix.txt": "point\n2\n-1.5 2 3\n4\t-5.25 6\n",
    "outputpoints.txt": "Point\t0\t; InputPoint = [ 0 0 0 ]\t; OutputPoint = [ -1.5 2.0 3.0 ]\n"
    "Point\t1\t; InputPoint = [ 1 1 1 ]\t; OutputPoint = [ 4.0 -5.25 6.0 ]\t; Deformation =\n",
    "ants.csv": "x,y,z,t,label\n-1.5,2,3,0,1\n4,-5.25,6,0.0,2\n",
    "timed.csv": "x,y,z,t\n1.5,-2,3,0\n-4,5.25,6,1\n",
    "slicer.csv": "label,l,p,s,defined\nF-1,-1.5,2,3,1\nF-2,4,-5.25,6,1\n",
    "comma.csv": "X;Y;Z\n1,5;-2;3\n-4;5,25;6\n",
}


@pytest.mark.parametrize("name", FILES)
def test_each_format_gives_the_same_points(name, tmp_path):
    (tmp_path / name).write_text(FILES[name], newline="")
    np.testing.assert_allclose(mo.read_points(tmp_path / name).to("RAS"), RAS)


@pytest.mark.parametrize("name", ["a.mrk.json", "a.fcsv", "a.txt", "a.csv", "a.xlsx"])
@pytest.mark.parametrize("frame", ["RAS", "LPS", "pixels", "xyz", "ITK index"])
def test_written_points_come_back(name, frame, tmp_path):
    image = mo.Image(np.zeros((4, 5, 6)), [[0, 2, 0, 1], [-1, 0, 0, 2], [0, 0, 3, 3], [0, 0, 0, 1]])
    given = mo.Points(RAS, "RAS", ['tip, "left"', "Stirn ü"])
    mo.write_points(given.to(frame, image), tmp_path / name, image)
    read = mo.read_points(tmp_path / name)
    np.testing.assert_allclose(read.to("RAS", image), RAS)
    assert read.names == (() if name == "a.txt" else given.names)


@pytest.mark.parametrize("name", ["scan.nii", "scan.nrrd", "picture.png", "sized.tif"])
def test_frames_are_those_of_itk(name, tmp_path):
    path, pixels = tmp_path / name, np.arange(30, dtype=np.uint8).reshape(5, 6)
    if name == "sized.tif":
        tifffile.imwrite(path, pixels, resolution=(40, 20), resolutionunit="CENTIMETER")
    else:
        affine = [[0, 2, 1], [-1, 0, 7], [0, 0, 1]] if "scan" in name else None
        mo.write_image(mo.Image(pixels, affine), path)
    ours, theirs = mo.read_image(path), SimpleITK.ReadImage(path)
    places = {"ITK index": (3, 1), "LPS": theirs.TransformIndexToPhysicalPoint((3, 1))}
    for frame, place in places.items():
        index = np.rint(mo.Points([place], frame).to("pixels", ours)).astype(int)
        assert ours.numbers[*index[0]] == theirs[3, 1]


def test_x_runs_to_the_right_in_a_picture_with_a_pixel_size(tmp_path):
    sized = {"imagej": True, "resolution": (2, 4), "metadata": {"unit": "mm"}}
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((20, 30), np.uint8), **sized)
    found = mo.Points([[10, 1]], "xyz").to("pixels", mo.read_image(tmp_path / "a.tif"))
    assert found.coordinates.tolist() == [[4, 20]]


def test_a_point_that_was_not_placed_stays_so(tmp_path):
    points = mo.Points([[1, 2, 3], [np.nan] * 3], "LPS")
    for name in "a.mrk.json", "a.csv":
        mo.write_points(points, tmp_path / name)
        assert mo.read_points(tmp_path / name).is_placed.tolist() == [True, False]
    [markup] = json.loads((tmp_path / "a.mrk.json").read_text())["markups"]
    assert markup["controlPoints"][1]["positionStatus"] == "undefined"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "name,x,y\na,1,2\nTotal,1,2\n", "Line 3 is named 'Total'"),
        ("a.csv", "x,z\n1,2\n", "one named y"),
        ("a.txt", "point\n3\n1 2\n3 4\n", "4 coordinates for 3 points"),
        ("a.txt", "2 1 1\n3 4 5\n1\n", "list of points for elastix"),
        ("a.fcsv", "# CoordinateSystem = 2\na,1,2,3\n", "expected LPS or RAS"),
        ("a.fcsv", "a;1;2;3\n", "separated by commas"),
        ("a.json", '{"markups": [{"type": "ROI"}]}', "type ROI"),
        ("a.json", "[]", "has no markups"),
        ("a.vtk", "", "mrk.json"),
    ],
)
def test_bad_files_are_refused_by_name(name, text, message, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(mo.InputError, match=f"{name}.*{message}"):
        mo.read_points(tmp_path / name)
