package main

import (
	"bytes"
	"context"
	"fmt"
	"image"
	"image/png"
	"time"

	"github.com/mcpipe/mcpipe/handlers"
	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// silence is a WAV file of no samples: mono, 8 bits, 8 kHz.
const silence = "RIFF\x24\x00\x00\x00WAVEfmt \x10\x00\x00\x00\x01\x00\x01\x00\x40\x1f\x00\x00\x40\x1f\x00\x00\x01\x00\x08\x00data\x00\x00\x00\x00"

func pixel() []byte {
	var file bytes.Buffer
	_ = png.Encode(&file, image.NewGray(image.Rect(0, 0, 1, 1))) // a Buffer takes any write
	return file.Bytes()
}

const pause = 50 * time.Millisecond

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func logSteps(ctx context.Context) (string, error) {
	for _, step := range []string{"Tool execution started", "Tool processing data", "Tool execution completed"} {
		pipeline.Log(ctx, protocol.LevelInfo, step)
		if err := sleep(ctx, pause); err != nil {
			return "", err
		}
	}
	return "logged", nil
}

func reportSteps(ctx context.Context) (string, error) {
	for done := 0.0; done <= 100; done += 50 {
		pipeline.Progress(ctx, done, 100, "")
		if err := sleep(ctx, pause); err != nil {
			return "", err
		}
	}
	return "reported", nil
}

// contactSchema has the keywords that the suite expects to find unchanged.
const contactSchema = `{
	"$schema": "https://json-schema.org/draft/2020-12/schema",
	"type": "object",
	"$defs": {"address": {"$anchor": "addressDef", "type": "object", "properties": {"street": {"type": "string"}, "city": {"type": "string"}}}},
	"properties": {
		"name": {"type": "string"}, "phone": {"type": "string"}, "email": {"type": "string"},
		"address": {"$ref": "#/$defs/address"},
		"contactMethod": {"type": "string", "enum": ["phone", "email"]}
	},
	"allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
	"if": {"properties": {"contactMethod": {"const": "phone"}}, "required": ["contactMethod"]},
	"then": {"required": ["phone"]},
	"else": {"required": ["email"]},
	"additionalProperties": false
}`

type regionIn struct {
	Region string `json:"region" mcpHeader:"Region"`
}

func tools() handlers.Definition {
	picture := protocol.Image(pixel(), "image/png")
	return handlers.Group{Items: []handlers.Definition{
		tool("test_simple_text", "Returns text.", always("This is a simple text response for testing.")),
		tool("test_image_content", "Returns an image.", always(picture)),
		tool("test_audio_content", "Returns a sound.", always(protocol.Audio([]byte(silence), "audio/wav"))),
		tool("test_embedded_resource", "Returns a resource.", always(protocol.Embed(protocol.ResourceContents{
			URI: "test://embedded-resource", MIMEType: "text/plain", Text: "This is an embedded resource content."}))),
		tool("test_multiple_content_types", "Returns mixed content.", always([]protocol.Content{
			protocol.Text("Multiple content types test:"), picture,
			protocol.Embed(protocol.ResourceContents{URI: "test://mixed-content-resource", MIMEType: "application/json", Text: `{"test":"data","value":123}`}),
		})),
		tool("test_tool_with_logging", "Logs three messages.", logSteps),
		tool("test_logging_tool", "Logs three messages.", logSteps),
		tool("test_tool_with_progress", "Reports progress.", reportSteps),
		tool("test_error_handling", "Fails.", func(context.Context) (string, error) {
			return "", handlers.Failf("This tool intentionally returns an error for testing")
		}),
		tool("test_reconnection", "Answers on a stream that can be resumed.", func(ctx context.Context) (string, error) {
			// Without a message before it, the reply would be plain JSON.
			return "answered", pipeline.Notify(ctx, protocol.NotifyMessage, protocol.LogParams{Level: protocol.LevelInfo, Data: "working"})
		}),
		handlers.Tool[map[string]any, string]{Name: "json_schema_2020_12_tool", Description: "Tool with JSON Schema 2020-12 features",
			InputSchema: []byte(contactSchema),
			Func:        func(_ context.Context, in map[string]any) (string, error) { return fmt.Sprint(in), nil }},
		handlers.Tool[regionIn, string]{Name: "test_region_header", Description: "Has an argument that a header mirrors.",
			Func: func(_ context.Context, in regionIn) (string, error) { return in.Region, nil }},
	}}
}

type idVars struct {
	ID string `json:"id"`
}

func resources() handlers.Definition {
	return handlers.Group{Items: []handlers.Definition{
		handlers.Resource[string]{URI: "test://static-text", Description: "Some text.", Func: always("This is the content of the static text resource.")},
		handlers.Resource[[]byte]{URI: "test://static-binary", Description: "An image.", MIMEType: "image/png", Func: always(pixel())},
		handlers.Resource[string]{URI: "test://watched-resource", Description: "Text to subscribe to.", Func: always("watched")},
		handlers.Template[idVars, map[string]any]{URI: "test://template/{id}/data", Description: "Data by id.",
			Func: func(_ context.Context, vars idVars) (map[string]any, error) {
				return map[string]any{"id": vars.ID, "templateTest": true, "data": "Data for ID: " + vars.ID}, nil
			}},
	}}
}

func prompt(name, description string, messages ...handlers.Message) handlers.Definition {
	return handlers.Prompt[none]{Name: name, Description: description,
		Func: func(context.Context, none) ([]handlers.Message, error) { return messages, nil }}
}

type pairIn struct {
	Arg1 string `json:"arg1" doc:"First test argument"`
	Arg2 string `json:"arg2" doc:"Second test argument"`
}

type embedIn struct {
	URI string `json:"resourceUri" doc:"URI of the resource to embed"`
}

func prompts() handlers.Definition {
	return handlers.Group{Items: []handlers.Definition{
		prompt("test_simple_prompt", "Has no arguments.", handlers.User("This is a simple prompt for testing.")),
		prompt("test_prompt_with_image", "Holds an image.",
			handlers.User(protocol.Image(pixel(), "image/png")), handlers.User("Please analyze the image above.")),
		handlers.Prompt[pairIn]{Name: "test_prompt_with_arguments", Description: "Has two arguments.",
			Func: func(_ context.Context, in pairIn) ([]handlers.Message, error) {
				return []handlers.Message{handlers.User(fmt.Sprintf("Prompt with arguments: arg1='%s', arg2='%s'", in.Arg1, in.Arg2))}, nil
			}},
		handlers.Prompt[embedIn]{Name: "test_prompt_with_embedded_resource", Description: "Holds a resource.",
			Func: func(_ context.Context, in embedIn) ([]handlers.Message, error) {
				return []handlers.Message{
					handlers.User(protocol.Embed(protocol.ResourceContents{URI: in.URI, MIMEType: "text/plain", Text: "Embedded resource content for testing."})),
					handlers.User("Please process the embedded resource above."),
				}, nil
			}},
	}}
}
