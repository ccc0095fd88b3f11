"""The station: Rapid-E frames in, pollen counts out. Nothing here imports torch.

    sources → frames → features → model → counting → store → mqtt, web, exports
              └──────── pipeline ───────┘              └→ explain, on request

docs/architecture.md has the rest.
"""

__version__ = "0.2.0"
