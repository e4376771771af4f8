"""Acceptance criteria and data checks: when hardware may stand in for a float model.

The *float model* is the user's trained model, evaluated in floating point. A *network* is the
hardware made from it. The *calibration data* is the table that the user gives `compile`: a *row*
is one sample, and each *feature* is one of the model's inputs. A model is either a *classifier*,
whose highest output (its *score*) names the class, or a *regressor*, whose outputs are values.

`compile` uses the modules in this order. None of them knows any hardware.

| module | question |
|---|---|
| `classes` | Is the model a classifier, and what is each of its outputs called? |
| `checks` | Does the data belong to this model? `run` and `classify` ask this too. |
| `ranges` | Which range of values must each feature's fixed-point input cover? |
| `criteria` | Are a network's outputs close enough to the float model's? |

The thresholds are engineering choices, and docs/models/compile.md lists them for users.
"""
