"""No deformation: the pre-alignment is all."""

from dataclasses import replace

from morphora.registration.flows.small import SMALL

NONE = replace(SMALL, gain=0.0, can_fold=False)
