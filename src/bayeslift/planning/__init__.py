"""Simulation, power analysis and empirical Bayes priors, on the rules that judge a real test."""

from bayeslift.planning.policy import Policy, SimulatedEstimate
from bayeslift.planning.results import AAMetric, AATest, Plan
from bayeslift.planning.scenario import Scenario

__all__ = ["AAMetric", "AATest", "Plan", "Policy", "Scenario", "SimulatedEstimate"]
