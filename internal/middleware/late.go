package middleware

import "github.com/sluice/sluice/internal/engine"

// LateCharges returns the charges of a request that has been served already. It leaves out each rule that
// would have objected, or that needs the body.
func (e *Exchange) LateCharges(limits *Limits) (charges []engine.Charge) {
	e.Caller.CredentialHeaders = limits.credentialHeaders
	for i := range limits.Uses {
		if charge, objection := e.resolveUse(limits, i); objection == nil && charge.Rule != nil {
			charges = append(charges, charge)
		}
	}
	return charges
}
