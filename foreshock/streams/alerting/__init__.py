"""Detectors, their thresholds, and the incidents and alert records that their evidence makes."""
