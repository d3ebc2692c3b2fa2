"""From momenta to a displacement. A flow is one file, and one row here."""

from morphora.registration.flows.geodesic import GEODESIC
from morphora.registration.flows.none import NONE
from morphora.registration.flows.small import SMALL
from morphora.registration.flows.stationary import STATIONARY

FLOWS = {"stationary": STATIONARY, "small": SMALL, "geodesic": GEODESIC, "none": NONE}
