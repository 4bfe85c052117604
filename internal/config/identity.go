package config

func (d *decoder) decodeIdentity(n node) {
	n.amongSecrets = true
	n.decode(fields{
		"api_keys": d.decodeAPIKeys, "jwt": d.decodeJWT,
		"forward_headers": set(&d.config.Identity.ForwardHeaders, boolean), "trust_ids": set(&d.config.Identity.TrustIDs, boolean),
	})
}
