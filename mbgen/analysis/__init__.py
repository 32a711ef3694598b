"""The simulations and solves whose results the report and the plots show."""

from mbgen.analysis.build_analysis import BuildAnalysis, analyze_build
from mbgen.analysis.quantization import QuantizationComparison
from mbgen.analysis.regions import RecordRegions
from mbgen.analysis.sample_runs import SampleRun, compute_tolerance_ratios, find_settling_step
from mbgen.analysis.step_responses import StepResponse
from mbgen.analysis.value_function import ValueFunctionSamples, sample_value_function

__all__ = [
    "BuildAnalysis",
    "QuantizationComparison",
    "RecordRegions",
    "SampleRun",
    "StepResponse",
    "ValueFunctionSamples",
    "analyze_build",
    "compute_tolerance_ratios",
    "find_settling_step",
    "sample_value_function",
]
