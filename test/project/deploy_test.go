package project

import (
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"
)

// afterTheDrain is the most that a gateway takes to settle its requests, close its store and its ledger, and send its spans.
const afterTheDrain = (5 + 5 + 5 + 2) * time.Second

func TestComposeSharesOneRedisBetweenItsGateways(t *testing.T) {
	services, file := child(openDocument("deploy/compose.yaml").root, "services"), openDocument("deploy/sluice.yaml").root
	cfg := parseConfig(t, read("deploy/sluice.yaml"))

	gateways := 0
	for _, service := range services {
		if child(service)["build"] != nil {
			gateways++
			mount := strings.Split(first(child(service)["volumes"]).(string), ":")
			if mount[0] != "." || !strings.Contains(read("Dockerfile"), `"--config", "`+mount[1]+`/sluice.yaml"`) {
				t.Errorf("the image does not read %v", mount)
			}
			if grace := must(time.ParseDuration(child(service)["stop_grace_period"].(string))); grace <= cfg.ShutdownDelay+cfg.DrainTimeout+afterTheDrain {
				t.Errorf("%v cut the stop short", grace)
			}
		}
	}
	if gateways != 2 {
		t.Errorf("%d gateways, want 2", gateways)
	}
	for _, address := range []any{child(file, "store")["url"], child(first(file["routes"]))["upstream"]} {
		if services[must(url.Parse(address.(string))).Hostname()] == nil {
			t.Errorf("no service answers at %s", address)
		}
	}
}

func first(list any) any { return list.([]any)[0] }

func TestTheKubernetesManifestAgreesWithItsConfiguration(t *testing.T) {
	kinds := map[any]object{}
	for text := range strings.SplitSeq(read("deploy/kubernetes.yaml"), "\n---\n") {
		var resource object
		if err := yaml.Unmarshal([]byte(text), &resource); err != nil {
			t.Fatal(err)
		}
		kinds[resource["kind"]] = resource
	}
	pod := child(kinds["StatefulSet"], "spec", "template", "spec")
	container := child(first(pod["containers"]))
	folder, name := path.Split(container["args"].([]any)[2].(string))
	if child(first(container["volumeMounts"]))["mountPath"] != path.Clean(folder) {
		t.Errorf("nothing is mounted at %s", folder)
	}
	state, claim := child(container["volumeMounts"].([]any)[1]), child(first(child(kinds["StatefulSet"], "spec")["volumeClaimTemplates"]), "metadata")
	if state["name"] != claim["name"] || !strings.Contains(read("Dockerfile"), fmt.Sprintln("SLUICE_STATE_DIR="+state["mountPath"].(string))) {
		t.Errorf("the spool is on no volume that lasts: %v", state)
	}
	text := child(kinds["ConfigMap"], "data")[name].(string)
	cfg := parseConfig(t, text)

	var listens []string
	for _, port := range container["ports"].([]any) {
		listens = append(listens, fmt.Sprint(":", child(port)["containerPort"]))
	}
	if !slices.Equal(listens, []string{cfg.Listen, cfg.Admin.Listen}) {
		t.Errorf("the container's ports are %v", listens)
	}
	for _, variable := range container["env"].([]any) {
		text = strings.ReplaceAll(text, fmt.Sprint("${env:", child(variable)["name"], "}"), "")
	}
	if strings.Contains(text, "${env:") {
		t.Errorf("a variable is not set:\n%s", text)
	}
	if child(container, "resources", "limits")["memory"] != nil && cfg.MaxConnections == 0 {
		t.Error("the container's memory is bounded, and its connections are not")
	}
	if grace := pod["terminationGracePeriodSeconds"].(int); float64(grace) <= (cfg.ShutdownDelay + cfg.DrainTimeout + afterTheDrain).Seconds() {
		t.Errorf("%d s cut the stop short", grace)
	}
}
