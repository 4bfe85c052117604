package config

import "go.yaml.in/yaml/v3"

// flagsFile stands for the file's name, where there are only flags.
const flagsFile = "flags"

// Flags is a configuration without a file: one route, and one rule named "default".
type Flags struct {
	Upstreams, Limits, Keys []string
}

// FromFlags decodes flags as it would the file that they stand for. Its error is an Errors.
func FromFlags(flags Flags, options Options) (*Config, error) {
	d := newDecoder(options)
	rule := mapping(word("limit"), d.flagList("--limit", flags.Limits))
	if len(flags.Keys) > 0 {
		rule.Content = append(rule.Content, word("key"), d.flagList("--key", flags.Keys))
	}
	route := mapping(word("match"), word("/"), word("rules"), word("default"), word("upstream"), d.flagList("--upstream", flags.Upstreams))
	root := mapping(word("rules"), mapping(word("default"), rule), word("routes"), route)
	return d.decode(node{decoder: d, yaml: root, at: Position{File: flagsFile}})
}

func word(value string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Value: value} }

func mapping(pairs ...*yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.MappingNode, Content: pairs}
}

func (d *decoder) flag(name, value string) *yaml.Node {
	n := word(value)
	d.flags[n] = name
	return n
}

func (d *decoder) flagList(name string, values []string) *yaml.Node {
	n := &yaml.Node{Kind: yaml.SequenceNode}
	for _, value := range values {
		n.Content = append(n.Content, d.flag(name, value))
	}
	d.flags[n] = name
	return n
}
