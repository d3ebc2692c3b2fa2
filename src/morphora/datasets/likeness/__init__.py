"""The searches for duplicates among the thumbnails of images: near, turned and neighbouring.

Plain correlation cannot do it: two people's handwritten ones, or two aligned brains, correlate as
well as two frames of one video. So images are compared by their fine detail, and a pair counts only
if it is much closer than either image is to the rest of the data.
"""
