from .cluster.cluster import Cluster as Cluster
from .cluster.generating import generate as generate
from .cluster.loading import example as example
from .cluster.loading import from_objects as from_objects
from .cluster.loading import load as load
from .model.errors import InputError as InputError
from .questions.report import report as report
