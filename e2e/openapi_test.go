package e2e_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/gorillamux"

	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

const openAPIFile = "../internal/api/openapi.yaml"

// specification is the OpenAPI document, made strict: an answer may have no field or code that the document lacks.
// The published document allows such additions, since clients must expect them from later releases.
var specification = sync.OnceValues(func() (routers.Router, error) {
	document, err := openapi3.NewLoader().LoadFromFile(openAPIFile)
	if err != nil {
		return nil, err
	}
	err = document.Validate(context.Background())
	if err != nil {
		return nil, err
	}
	for _, schema := range answerSchemas(document) {
		if len(schema.Properties) > 0 {
			schema.WithoutAdditionalProperties()
		}
		if values, ok := schema.Extensions["x-extensible-enum"].([]any); ok {
			schema.Enum = values
		}
	}
	return gorillamux.NewRouter(document)
})

// conforms checks an answer against the document. A request for an unknown route may get any status but a success.
func conforms(req *http.Request, a answer) error {
	router, err := specification()
	if err != nil {
		return err
	}
	route, params, err := router.FindRoute(req)
	if err != nil && a.status/100 != 2 {
		return nil
	}
	if err != nil {
		return err
	}
	return openapi3filter.ValidateResponse(context.Background(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: &openapi3filter.RequestValidationInput{Request: req, PathParams: params, Route: route},
		Status:                 a.status, Header: a.header, Body: io.NopCloser(strings.NewReader(a.body)),
		Options: &openapi3filter.Options{IncludeResponseStatus: true},
	})
}

// answerSchemas lists the schemas of every answer's body, and all that they contain.
func answerSchemas(document *openapi3.T) (schemas []*openapi3.Schema) {
	var collect func(*openapi3.SchemaRef)
	collect = func(ref *openapi3.SchemaRef) {
		if ref == nil {
			return
		}
		schemas = append(schemas, ref.Value)
		collect(ref.Value.Items)
		collect(ref.Value.AdditionalProperties.Schema)
		for _, property := range ref.Value.Properties {
			collect(property)
		}
	}
	for _, path := range document.Paths.Map() {
		for _, operation := range path.Operations() {
			for _, response := range operation.Responses.Map() {
				for _, body := range response.Value.Content {
					collect(body.Schema)
				}
			}
		}
	}
	return schemas
}

func TestTheDocumentLetsAnswersGainFieldsAndCodes(t *testing.T) {
	t.Parallel()
	document := stacktest.Must(openapi3.NewLoader().LoadFromFile(openAPIFile))(t)
	for _, schema := range answerSchemas(document) {
		if open := schema.AdditionalProperties.Has; open != nil && !*open {
			t.Errorf("the answer with %v has additionalProperties: false", schema.Required)
		}
	}
	code := document.Components.Schemas["Problem"].Value.Properties["code"].Value
	stacktest.Check(t, code.VisitJSON("of_a_later_release"))
}

func TestAnAnswerThatTheDocumentLacksIsCaught(t *testing.T) {
	t.Parallel()
	i := deploy(t, nil).serve(nil)
	i.create("a", 1)
	order, refusal := i.expect("201", i.buy("a")), i.expect("sold_out", i.buy("a"))
	request := httptest.NewRequestWithContext(t.Context(), "POST", "/v1/orders", nil)
	for _, c := range []struct {
		answer   answer
		old, new string
	}{
		{order, `"status":`, `"surprise":1,"status":`},
		{order, `"quantity":`, `"surprise":1,"quantity":`},
		{refusal, `"title":`, `"surprise":1,"title":`},
		{refusal, `"sold_out"`, `"surprise"`},
	} {
		stacktest.Check(t, conforms(request, c.answer))
		c.answer.body = strings.Replace(c.answer.body, c.old, c.new, 1)
		if conforms(request, c.answer) == nil {
			t.Errorf("this passed: %s", c.answer.body)
		}
	}
}

// testdata/client is a module of its own, which pins the generator and keeps it out of shop's go.mod.
func TestAGeneratedGoClientPlacesAnOrder(t *testing.T) {
	t.Parallel()
	i := deploy(t, stack.Settings{"API_TOKEN": "api", "ADMIN_TOKEN": "admin"}).serve(nil)
	i.create("shirt/M", 3)
	module := t.TempDir()
	stacktest.Check(t, os.CopyFS(module, os.DirFS("testdata/client")))
	stacktest.Check(t, os.WriteFile(module+"/openapi.yaml", []byte(i.call("GET", "/openapi.yaml", "").body), 0o600))
	run := func(args ...string) string {
		var stderr strings.Builder
		cmd := exec.CommandContext(t.Context(), "go", args...)
		cmd.Dir = module
		cmd.Stderr = &stderr
		out, err := cmd.Output()
		if err != nil {
			t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
		}
		return string(out)
	}
	run("tool", "oapi-codegen", "-generate", "types,client", "-package", "main", "-o", "client.go", "openapi.yaml")
	equal(t, "the client's output", run("run", ".", i.URL(), "api", "shirt/M"), "reserved\n1 left\nsold_out\n")
	equal(t, "available", i.available("shirt/M"), 1)
}
