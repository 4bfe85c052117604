package core

// Shadow reports whether the results are those of a rule that only tries its limit out.
func (rs Results) Shadow() bool {
	return len(rs) > 0 && rs[0].budget != nil && rs[0].budget.Settings.Spare
}
