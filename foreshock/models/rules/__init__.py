"""Models whose rates are piecewise constant, with a decision tree for each label; and `auto`, which picks one."""
