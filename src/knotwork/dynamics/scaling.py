"""The race runs on signals of mean 0 and deviation 1, so that no choice depends on units."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from knotwork.dynamics.records import Records
from knotwork.values import Array


class Scaling(NamedTuple):
    """A signal in the user's units is `centre + scale * standard`."""

    input_centres: Array
    input_scales: Array
    output_centres: Array
    output_scales: Array

    @staticmethod
    def of(records: Records) -> "Scaling":
        return Scaling(records.u.mean(axis=0), records.input_scales, np.nanmean(records.y, 0), records.output_scales)

    @property
    def centres(self) -> Array:
        """Of the inputs and then the outputs, as lags number them."""
        return np.append(self.input_centres, self.output_centres)

    @property
    def scales(self) -> Array:
        return np.append(self.input_scales, self.output_scales)

    @property
    def inverse(self) -> "Scaling":
        inputs = -self.input_centres / self.input_scales, 1 / self.input_scales
        return Scaling(*inputs, -self.output_centres / self.output_scales, 1 / self.output_scales)

    def standardised(self, records: Records) -> Records:
        experiments = [
            replace(
                each,
                u=(each.u - self.input_centres) / self.input_scales,
                y=(each.y - self.output_centres) / self.output_scales,
            )
            for each in records.experiments
        ]
        return records.remeasured(experiments)
