package compat

import (
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

// changelogSteps are those that the release's samples need.
var changelogSteps = strings.NewReplacer(
	"      audience: the-app-client-id\n", "      audience: the-app-client-id\n      shares_users: true\n",
	"  replicas: 2                   # how many you run\n", "  replicas: 2\n  key_secret: "+aSecret+"\n",
	"    jwks_url: \"${env:JWKS_URL}\"\n", "    jwks_url: \"${env:JWKS_URL}\"\n    issuer: any\n    audience: any\n",
)

func TestEveryConfigurationOfTheReleaseIsAccepted(t *testing.T) {
	t.Parallel()
	files, root := releasedFiles(t), t.TempDir()
	for name, text := range files {
		if path.Ext(name) == ".yaml" {
			write(t, filepath.Join(root, name), text)
		}
	}
	configs := configsIn(t, files)
	for _, source := range []string{"README.md", "docs/", "docs/guides/", "deploy/sluice.yaml", "deploy/kubernetes.yaml", "examples/", "test/golden/"} {
		found := false
		for name := range configs {
			found = found || strings.HasPrefix(name, source)
		}
		if !found {
			t.Errorf("no configuration was found in %s", source)
		}
	}
	for name, text := range configs {
		t.Run(name, func(t *testing.T) {
			file := filepath.Join(root, folderOf(name), "sample.yaml")
			write(t, file, changelogSteps.Replace(text))
			cmd := testserver.Sluice("check", "--config", file)
			cmd.Env = variablesOf(text)
			if output, err := cmd.CombinedOutput(); err != nil {
				t.Errorf("%v: %s", err, output)
			}
		})
	}
}

// folderOf returns the folder from which a configuration names other files.
func folderOf(place string) string {
	name, _, _ := strings.Cut(place, "#")
	if guide, found := strings.CutPrefix(name, "docs/guides/"); found {
		return path.Join("examples", strings.TrimSuffix(guide, ".md"))
	} else if path.Ext(name) == ".md" {
		return "."
	}
	return path.Dir(name)
}

// configsIn finds Sluice's configurations among YAML files, Kubernetes ConfigMaps and the manual's samples.
func configsIn(t *testing.T, files map[string]string) map[string]string {
	configs := map[string]string{}
	for name, text := range files {
		var documents []string
		switch path.Ext(name) {
		case ".md":
			documents = samples(text, "yaml")
		case ".yaml":
			documents = strings.Split(text, "\n---\n")
		}
		for i, document := range documents {
			if strings.Contains("\n"+document, "\n- id: ") {
				// This is a file of clients.
				continue
			}
			var top struct {
				Routes, Decisions, Envoy any
				Data                     map[string]string
				// These mark the files of Prometheus, of Envoy and of envoyproxy/ratelimit.
				Scrapes   any `yaml:"scrape_configs"`
				Resources any `yaml:"static_resources"`
				Domain    any
			}
			check(t, yaml.Unmarshal([]byte(document), &top))
			switch place := fmt.Sprint(name, "#", i+1); {
			case top.Routes != nil || top.Decisions != nil || top.Envoy != nil:
				configs[place] = document
			case top.Data["sluice.yaml"] != "":
				configs[place] = top.Data["sluice.yaml"]
			case path.Ext(name) == ".md" && top.Scrapes == nil && top.Resources == nil && top.Domain == nil:
				// The sample shows one block of a file, and a file needs a route.
				configs[place] = document + "routes: [{match: /, upstream: 'http://127.0.0.1:9000'}]\n"
			}
		}
	}
	return configs
}

var variableWithoutDefault = regexp.MustCompile(`\$\{env:(\w+)\}`)

// variablesOf gives a value to each variable that a file needs. `sluice check` contacts none of the addresses.
func variablesOf(config string) []string {
	variables := []string{}
	for _, found := range variableWithoutDefault.FindAllStringSubmatch(config, -1) {
		name, value := found[1], found[1]+strings.Repeat("s", 32)
		if strings.HasSuffix(name, "STORE_URL") {
			value = "redis://127.0.0.1:6379"
		} else if strings.HasSuffix(name, "_URL") || name == "UPSTREAM" {
			value = "http://127.0.0.1:9000"
		}
		variables = append(variables, name+"="+value)
	}
	return variables
}
