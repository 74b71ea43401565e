from orthoteeth.anatomy.dentition import Dentition as Dentition
from orthoteeth.anatomy.dentition import Tooth as Tooth
from orthoteeth.anatomy.synthetic import synthetic_patient as synthetic_patient
from orthoteeth.arrangement.pipeline import arrange as arrange
from orthoteeth.arrangement.plan import Plan as Plan
from orthoteeth.arrangement.plan import StageLimits as StageLimits
from orthoteeth.arrangement.result import Arrangement as Arrangement
from orthoteeth.arrangement.result import Setup as Setup
from orthoteeth.cohort.batch import run_batch as run_batch
from orthoteeth.cohort.cases import folder_cases as folder_cases
from orthoteeth.cohort.cases import manifest_cases as manifest_cases
from orthoteeth.comparison.compare import compare as compare
from orthoteeth.comparison.movement import movement as movement
from orthoteeth.comparison.result import Comparison as Comparison
from orthoteeth.comparison.result import Movement as Movement
from orthoteeth.errors import Cancelled as Cancelled
from orthoteeth.errors import InputError as InputError
from orthoteeth.geometry.mesh import Mesh as Mesh
from orthoteeth.inpainting.pipeline import inpaint as inpaint
from orthoteeth.inpainting.result import Reconstruction as Reconstruction
from orthoteeth.inpainting.result import WholeTooth as WholeTooth
from orthoteeth.io.writing import write_teeth as write_teeth
from orthoteeth.jobs.arrange import Arrange as Arrange
from orthoteeth.jobs.compare import Compare as Compare
from orthoteeth.jobs.compare import Study as Study
from orthoteeth.jobs.inpaint import Inpaint as Inpaint
from orthoteeth.jobs.movement import Move as Move
from orthoteeth.jobs.progress import CheckProgress as CheckProgress
from orthoteeth.jobs.segment import Segment as Segment
from orthoteeth.jobs.settings import Reading as Reading
from orthoteeth.messages import Message as Message
from orthoteeth.segmentation.intake import read_case as read_case
from orthoteeth.segmentation.panoramics.pipeline import segment_panoramic as segment_panoramic
from orthoteeth.segmentation.scans.pipeline import segment_scan as segment_scan
from orthoteeth.table import Table as Table
from orthoteeth.treatment.attachments import AttachmentSpec as AttachmentSpec
from orthoteeth.treatment.attachments import plan_attachments as plan_attachments
from orthoteeth.treatment.model import build_treatment_model as build_treatment_model
from orthoteeth.treatment.progress import ProgressCheck as ProgressCheck
from orthoteeth.treatment.progress import check_progress as check_progress

__version__: str
DISCLAIMER: str
PROCESS_ENVIRONMENT: dict[str, str]
