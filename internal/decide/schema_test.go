package decide_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

// schema is as much of an OpenAPI schema as the file uses. Decoding refuses any
// other keyword, so none goes unchecked.
type schema struct {
	Ref                  string `yaml:"$ref"`
	Type, Format         string
	Nullable             bool
	Enum                 []any
	OneOf                []*schema `yaml:"oneOf"`
	Minimum, Maximum     *float64
	Items                *schema
	MinItems             int  `yaml:"minItems"`
	MaxItems             *int `yaml:"maxItems"`
	Required             []string
	Properties           map[string]*schema
	AdditionalProperties others `yaml:"additionalProperties"`

	Description      string
	Example, Default any
}

// others is the schema of an object's other properties, or nil for false.
type others struct{ schema *schema }

func (o *others) UnmarshalYAML(decode func(any) error) error {
	if allowed := true; decode(&allowed) == nil && !allowed {
		return nil
	}
	return decode(&o.schema)
}

// validator holds JSON values against schemas. It is stricter than OpenAPI, in
// that a property must be declared.
type validator struct {
	named map[string]*schema
	// seen has the properties that some value has had.
	seen map[*schema]bool
}

func refName(ref string) string { return ref[strings.LastIndexByte(ref, '/')+1:] }

func (v *validator) faults(at string, s *schema, value any) (faults []string) {
	if s.Ref != "" {
		s = v.named[refName(s.Ref)]
	}
	fits := false
	switch value := value.(type) {
	case nil:
		fits = s.Nullable
	case bool:
		fits = s.Type == "boolean"
	case string:
		_, err := time.Parse(time.RFC3339, value)
		fits = s.Type == "string" && (s.Format != "date-time" || err == nil) && (s.Enum == nil || slices.Contains(s.Enum, any(value)))
	case float64:
		fits = (s.Type == "number" || s.Type == "integer" && value == math.Trunc(value)) &&
			(s.Minimum == nil || value >= *s.Minimum) && (s.Maximum == nil || value <= *s.Maximum)
	case []any:
		if fits = s.Type == "array" && len(value) >= s.MinItems && (s.MaxItems == nil || len(value) <= *s.MaxItems); fits {
			for i, item := range value {
				faults = append(faults, v.faults(fmt.Sprintf("%s[%d]", at, i), s.Items, item)...)
			}
		}
	case map[string]any:
		if fits = s.Type == "object"; fits {
			faults = v.objectFaults(at, s, value)
		}
	}
	if !fits && !slices.ContainsFunc(s.OneOf, func(choice *schema) bool { return v.faults(at, choice, value) == nil }) {
		faults = append(faults, fmt.Sprintf("%s: %.80v does not fit its schema", at, value))
	}
	return faults
}

func (v *validator) objectFaults(at string, s *schema, object map[string]any) (faults []string) {
	for _, name := range s.Required {
		if _, present := object[name]; !present {
			faults = append(faults, at+" lacks "+name)
		}
	}
	for name, value := range object {
		property := s.Properties[name]
		if property == nil {
			property = s.AdditionalProperties.schema
		}
		if property == nil {
			faults = append(faults, at+" has the undeclared "+name)
			continue
		}
		v.seen[property] = true
		faults = append(faults, v.faults(at+"."+name, property, value)...)
	}
	return faults
}

// unseen lists the properties under s that no value has had.
func (v *validator) unseen(at string, s *schema) (names []string) {
	if s.Items != nil {
		names = v.unseen(at+"[]", s.Items)
	}
	for name, property := range s.Properties {
		if !v.seen[property] {
			names = append(names, at+"."+name)
		}
		names = append(names, v.unseen(at+"."+name, property)...)
	}
	return names
}
