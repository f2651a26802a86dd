"""The optimizers, one file each."""

from jaxopt_meta.optimizers.avoa import AVOA
from jaxopt_meta.optimizers.ba import BA
from jaxopt_meta.optimizers.bo import BO
from jaxopt_meta.optimizers.bsa import BSA
from jaxopt_meta.optimizers.camel import Camel
from jaxopt_meta.optimizers.cmaes import CMAES
from jaxopt_meta.optimizers.cs import CS
from jaxopt_meta.optimizers.de import DE
from jaxopt_meta.optimizers.dohho import DOHHO
from jaxopt_meta.optimizers.eao import EAO
from jaxopt_meta.optimizers.epo import EPO
from jaxopt_meta.optimizers.fa import FA
from jaxopt_meta.optimizers.fla import FLA
from jaxopt_meta.optimizers.fpa import FPA
from jaxopt_meta.optimizers.ga import GA
from jaxopt_meta.optimizers.gto import GTO
from jaxopt_meta.optimizers.gwo import GWO
from jaxopt_meta.optimizers.hgs import HGS
from jaxopt_meta.optimizers.hgso import HGSO
from jaxopt_meta.optimizers.hhho import HHHO
from jaxopt_meta.optimizers.hho import HHO
from jaxopt_meta.optimizers.hloa import HLOA
from jaxopt_meta.optimizers.jso import JSO
from jaxopt_meta.optimizers.lshade import LSHADE
from jaxopt_meta.optimizers.lsrtde import LSRTDE
from jaxopt_meta.optimizers.mfo import MFO
from jaxopt_meta.optimizers.mvmo import MVMO
from jaxopt_meta.optimizers.mvo import MVO
from jaxopt_meta.optimizers.peao import PEAO
from jaxopt_meta.optimizers.po import PO
from jaxopt_meta.optimizers.pso import PSO
from jaxopt_meta.optimizers.random_search import RandomSearch
from jaxopt_meta.optimizers.sca import SCA
from jaxopt_meta.optimizers.sho import SHO
from jaxopt_meta.optimizers.tpe import TPE
from jaxopt_meta.optimizers.woa import WOA

__all__ = [
    "AVOA",
    "BA",
    "BO",
    "BSA",
    "CMAES",
    "CS",
    "DE",
    "DOHHO",
    "EAO",
    "EPO",
    "FA",
    "FLA",
    "FPA",
    "GA",
    "GTO",
    "GWO",
    "HGS",
    "HGSO",
    "HHHO",
    "HHO",
    "HLOA",
    "JSO",
    "LSHADE",
    "LSRTDE",
    "MFO",
    "MVMO",
    "MVO",
    "PEAO",
    "PO",
    "PSO",
    "SCA",
    "SHO",
    "TPE",
    "WOA",
    "Camel",
    "RandomSearch",
]
