"""The load gate: says whether an AAR would load on the devices that it claims to support."""

from agent.verify.aar import preload
from agent.verify.gate import verify
from agent.verify.inventory import compare
from agent.verify.policy import Allowance, Policy
from agent.verify.report import Report
from agent.verify.rules import rule_ids

__all__ = ["Allowance", "Policy", "Report", "compare", "preload", "rule_ids", "verify"]
