"""How unlike two images are. A similarity is one file, and one row here."""

from morphora.registration.similarities.correlation import CORRELATION
from morphora.registration.similarities.mutual_information import MUTUAL_INFORMATION
from morphora.registration.similarities.squared import SQUARED

SIMILARITIES = {
    "squared": SQUARED,
    "correlation": CORRELATION,
    "mutual_information": MUTUAL_INFORMATION,
}
