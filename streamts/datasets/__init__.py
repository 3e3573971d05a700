"""Real and generated series, and a registry of them by name. Nothing is downloaded."""

from streamts.datasets.base import Dataset
from streamts.datasets.real import (
    AirlinePassengers,
    ElNino,
    Nile,
    SeattleWeather,
    Sunspots,
    USConsumption,
    USMeat,
    WaterFlow,
)
from streamts.datasets.registry import load, names, register
from streamts.datasets.synthetic import MackeyGlass, Sinusoid

__all__ = [
    "AirlinePassengers",
    "Dataset",
    "ElNino",
    "MackeyGlass",
    "Nile",
    "SeattleWeather",
    "Sinusoid",
    "Sunspots",
    "USConsumption",
    "USMeat",
    "WaterFlow",
    "load",
    "names",
    "register",
]
