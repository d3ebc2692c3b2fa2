from . import report as report
from . import spd as spd
from .atlas.atlas import Atlas as Atlas
from .covariance.descriptor import CovarianceDescriptor as CovarianceDescriptor
from .datasets.dataset import Dataset as Dataset
from .datasets.load import load_dataset as load_dataset
from .estimators.atlas.classifier import AtlasClassifier as AtlasClassifier
from .estimators.auto import AutoClassifier as AutoClassifier
from .estimators.collaborative import CollaborativeClassifier as CollaborativeClassifier
from .estimators.covariance import CovarianceClassifier as CovarianceClassifier
from .estimators.shape import ShapeClassifier as ShapeClassifier
from .estimators.texture import TextureClassifier as TextureClassifier
from .evaluation.evaluate import evaluate as evaluate
from .images.image import Image as Image
from .images.subject import Subject as Subject
from .io.read import read_image as read_image
from .io.write import write_image as write_image
from .morphometry.compare import compare as compare
from .registration.register import register as register
from .registration.register import register_many as register_many
from .registration.result import Registration as Registration
from .runtime import progress as progress
from .runtime.errors import InputError as InputError
from .spd.tangent import TangentSpace as TangentSpace
from .storage.files import load as load
from .storage.files import save as save

__version__: str
