"""Measurements of setups that the arrangement's tests share."""

import numpy as np
from scipy.spatial import KDTree

from orthoteeth.anatomy.dentition import Dentition
from orthoteeth.anatomy.fitting import fit_crowns
from orthoteeth.arrangement.collision import CollisionModel
from orthoteeth.geometry.rigid import transform_points


def select_teeth(dentition, predicate):
    return Dentition.of({fdi: mesh for fdi, mesh in dentition.meshes.items() if predicate(fdi)})


def get_measures(setup, column="after"):
    return {record["measure"]: record[column] for record in setup.tables["measurements"].records()}


def get_movements(setup):
    return {record["fdi"]: record for record in setup.tables["movements"].records()}


def compute_translations(dentition, setup, teeth):
    centres = {fdi: dentition.meshes[fdi].centre for fdi in teeth}
    return np.array([transform_points(setup.transforms[fdi], centre) - centre for fdi, centre in centres.items()])


def measure_gap(dentition, setup, first, second):
    meshes = dentition.moved(setup.transforms).meshes
    return KDTree(meshes[first].points).query(meshes[second].points)[0].min()


def measure_penetration(dentition, setup):
    after = dentition.moved(setup.transforms)
    return -CollisionModel(fit_crowns(after), after.meshes).input_gaps.min()
