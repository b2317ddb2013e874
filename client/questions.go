package client

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/decode"
	"github.com/mcpipe/mcpipe/internal/encode"
	"github.com/mcpipe/mcpipe/internal/jsonrpc"
	"github.com/mcpipe/mcpipe/protocol"
)

// Each open question has a goroutine, and counts for that besides its text.
const (
	questionBytes    = 8 << 10
	maxQuestionBytes = 4 // times the size of a message, for all open questions together
)

// handleRequest answers a request from a server of the handshake era.
func (s *session) handleRequest(own AnswerFunc, msg *jsonrpc.Message, size int) {
	ctx, done, err := s.openQuestion(msg.ID, size+questionBytes)
	if err != nil {
		// This holds up the reader, which slows down a server that asks without end.
		ctx, cancel := context.WithTimeout(s.lifetime, closeTimeout)
		defer cancel()
		s.reply(ctx, msg.ID, nil, err)
		return
	}
	id, question := msg.ID, protocol.Question{Method: msg.Method, Params: msg.Params.Raw}
	go func() {
		defer done()
		answer, err := s.options.answerOne(ctx, own, question)
		if ctx.Err() == nil {
			s.reply(s.lifetime, id, answer, err)
		}
	}()
}

// openQuestion returns the context in which to answer a question, and the function that ends it.
func (s *session) openQuestion(id protocol.ID, size int) (context.Context, func(), error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if (s.questionBytes+size)/maxQuestionBytes > max(s.options.MessageBytes, limits.MessageBytes) {
		return nil, nil, protocol.ErrTooManyRequests.Withf("the client has too many questions to answer")
	}
	ctx, cancel := context.WithCancel(s.lifetime)
	s.questions[id] = cancel
	s.questionBytes += size
	return ctx, func() {
		cancel()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.questions, id)
		s.questionBytes -= size
	}, nil
}

// reply sends an answer. Of errors, it shows the server only a [protocol.Error] of the client's own.
func (s *session) reply(ctx context.Context, id protocol.ID, answer jsontext.Value, failure error) {
	private := protocol.ErrInternal.Withf("the client could not answer")
	response := jsonrpc.Response{ID: id, Result: protocol.RawResult(answer)}
	if failure != nil {
		response.Error, _ = errors.AsType[*protocol.Error](failure)
		if response.Error == nil || response.Error.Remote() {
			response.Error = private
		}
	}
	data, err := response.Append(nil)
	if err != nil {
		data, _ = (&jsonrpc.Response{ID: id, Error: private}).Append(nil) // it holds nothing that can fail
	}
	s.mu.Lock()
	version := s.agreed
	s.mu.Unlock()
	_ = s.send(ctx, &outgoing{version: version, data: data, done: make(chan struct{})}) // the server has a timeout for this
}

// cancelQuestion cancels the work on a question.
func (s *session) cancelQuestion(id protocol.ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if cancel := s.questions[id]; cancel != nil {
		cancel()
	}
}

// answerOne answers a question of the handshake era. own, if set, is that of the request that it belongs to.
func (o *Options) answerOne(ctx context.Context, own AnswerFunc, q protocol.Question) (jsontext.Value, error) {
	if own == nil && o.Answer == nil || q.Method == protocol.MethodPing {
		return o.answer(ctx, q)
	}
	key, _, _ := strings.Cut(q.Method, "/")
	answers, err := o.answerAll(ctx, own, map[string]protocol.Question{key: q})
	return answers[key], err
}

// answerAll answers the questions of the stateless era, in the order of their keys.
func (o *Options) answerAll(ctx context.Context, own AnswerFunc, questions map[string]protocol.Question) (map[string]jsontext.Value, error) {
	if own != nil {
		return own(ctx, questions)
	}
	if o.Answer != nil {
		return o.Answer(ctx, questions)
	}
	answers := map[string]jsontext.Value{}
	for _, key := range slices.Sorted(maps.Keys(questions)) {
		answer, err := o.answer(ctx, questions[key])
		if err != nil {
			return nil, fmt.Errorf("answering %.100s: %w", questions[key].Method, err)
		}
		answers[key] = answer
	}
	return answers, nil
}

func (o *Options) answer(ctx context.Context, q protocol.Question) (jsontext.Value, error) {
	var answer any
	var err error
	switch {
	case q.Method == protocol.MethodPing:
		answer = struct{}{}
	case q.Method == protocol.MethodElicit:
		answer, err = o.elicit(ctx, q.Params)
	case q.Method == protocol.MethodSample && o.Sample != nil:
		answer, err = o.sample(ctx, q.Params)
	case q.Method == protocol.MethodListRoots && o.Roots != nil:
		var result protocol.RootsResult
		result.Roots, err = o.Roots(ctx)
		answer = result
	default:
		err = protocol.ErrMethodNotFound.Withf("the client does not answer %.100q", q.Method)
	}
	if err != nil {
		return nil, err
	}
	return encode.Marshal(answer)
}

// decodeParams reads the params of a server's request or notification, which may be absent.
func decodeParams(params jsontext.Value, into any) error {
	if params == nil {
		return nil
	}
	if err := decode.Unmarshal(params, into); err != nil {
		return protocol.ErrInvalidParams.Withf("the params are not valid: %.200v", err)
	}
	return nil
}

// sample gives each block of a message that has several a message of its own.
func (o *Options) sample(ctx context.Context, params jsontext.Value) (protocol.SampleResult, error) {
	var p struct {
		protocol.SampleParams
		Turns []struct {
			Role    protocol.Role   `json:"role"`
			Content protocol.Blocks `json:"content"`
		} `json:"messages"`
	}
	if err := decodeParams(params, &p); err != nil {
		return protocol.SampleResult{}, err
	}
	for _, turn := range p.Turns {
		for _, block := range turn.Content {
			p.Messages = append(p.Messages, protocol.PromptMessage{Role: turn.Role, Content: block})
		}
	}
	return o.Sample(ctx, p.SampleParams)
}

func (o *Options) elicit(ctx context.Context, params jsontext.Value) (result protocol.ElicitResult, err error) {
	var p protocol.ElicitParams
	if err := decodeParams(params, &p); err != nil {
		return result, err
	}
	ask := o.Elicit
	if p.Mode == "url" {
		ask = o.Visit
	}
	if ask == nil {
		return result, protocol.ErrInvalidParams.Withf("the client does not support this mode of elicitation")
	}
	result, err = ask(ctx, p)
	if err != nil || result.Action != protocol.ActionAccept || p.Mode == "url" {
		return protocol.ElicitResult{Action: result.Action}, err
	}
	result.Content, err = withFormDefaults(result.Content, p.Schema)
	return result, err
}

// withFormDefaults adds the defaults of the fields that an answer leaves out.
func withFormDefaults(answer, schema jsontext.Value) (jsontext.Value, error) {
	var form struct {
		Properties map[string]struct {
			Default jsontext.Value `json:"default"`
		} `json:"properties"`
	}
	var given map[string]jsontext.Value
	if len(answer) > 0 && json.Unmarshal(answer, &given) != nil {
		return nil, errors.New("the content of an answer must be a JSON object")
	}
	content := map[string]jsontext.Value{}
	_ = json.Unmarshal(schema, &form) // a schema that cannot be read has no defaults
	for name, field := range form.Properties {
		if field.Default != nil {
			content[name] = field.Default
		}
	}
	maps.Copy(content, given)
	return encode.MarshalArguments(content)
}
