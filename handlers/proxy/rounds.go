package proxy

import (
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/pipeline"
	"github.com/mcpipe/mcpipe/protocol"
)

// This file serves a call with a server of the stateless era, which asks by ending
// a round. If the client is of that era too, each upstream round is recorded in the
// client's requestState. None is then sent twice, and any replica can serve the next.

const maxRounds = 100

// errFinal keeps pipeline.Once from recording a round that asks nothing.
var errFinal = errors.New("the round is the last")

func (c *call) runRounds() (pipeline.Result, error) {
	for round := range maxRounds {
		result, err := c.nextRound()
		need, asks := result.(*protocol.InputRequired)
		if err != nil || !asks {
			return result, err
		}
		delete(c.Params, "inputResponses")
		delete(c.Params, "requestState")
		if need.State != "" {
			c.setParam("requestState", encode(need.State))
		}
		if len(need.Questions) == 0 { // the server only wants to be asked again later
			_ = await(c.ctx, nil, time.Now().Add(time.Duration(round)*10*time.Millisecond))
			continue
		}
		answers, err := c.ask(c.ctx, need.Questions)
		if err != nil {
			return nil, err
		}
		c.setParam("inputResponses", encode(answers))
	}
	return nil, fmt.Errorf("it still wants input after %d rounds", maxRounds)
}

// nextRound returns the recorded outcome of the next round, or else sends it.
func (c *call) nextRound() (pipeline.Result, error) {
	if !c.req.Version.Stateless() || c.hasAnswers && !c.hasState {
		return c.sendRound()
	}
	var result pipeline.Result
	var err error
	if !c.hasState { // nothing is recorded, and using Once for a call that asks nothing would keep it out of the cache
		result, err = c.sendRound()
		if _, asks := result.(*protocol.InputRequired); !asks {
			return result, err
		}
	}
	need, onceErr := pipeline.Once(c.ctx, "upstream", func() (*protocol.InputRequired, error) {
		if result == nil {
			result, err = c.sendRound()
		}
		if need, asks := result.(*protocol.InputRequired); asks && err == nil {
			return need, nil
		}
		return nil, errFinal
	})
	switch {
	case errors.Is(onceErr, errFinal):
		return result, err
	case onceErr != nil:
		return nil, askError{onceErr}
	}
	return need, nil
}

// sendRound sends the request once. If the server makes it a task, so does the gateway.
func (c *call) sendRound() (pipeline.Result, error) {
	response, err := c.conn.client.Send(c.ctx, &c.Request)
	if errors.Is(err, protocol.ErrMissingCapability) && c.offerTasks(err) {
		response, err = c.conn.client.Send(c.ctx, &c.Request)
	}
	if err != nil {
		return nil, err
	}
	result, err := response.Parse()
	if _, isTask := result.(*protocol.TaskCreated); !isTask {
		return result, err
	}
	if err := pipeline.BeginTask(c.ctx); err != nil {
		// The server is at work already, so the client waits for it in this request.
		pipeline.Logger(c.ctx).Warn().Err(err).Msg("could not make a task of an upstream server's")
	}
	c.OnProgress = c.progressed
	response, err = c.conn.client.Follow(c.ctx, &c.Request, response)
	if err != nil {
		return nil, err
	}
	return response.Parse()
}

// offerTasks declares the tasks extension if refusal asks for that and the client's
// era has no way to declare it. The gateway then waits for the task on its behalf.
func (c *call) offerTasks(refusal error) bool {
	e, _ := errors.AsType[*protocol.Error](refusal)
	data, _ := e.Data.(map[string]any)
	required, _ := data["requiredCapabilities"].(map[string]any)
	extensions, _ := required["extensions"].(map[string]any)
	if _, needed := extensions[protocol.ExtensionTasks]; !needed || c.req.Version.Stateless() {
		return false
	}
	c.Capabilities = withTasks(c.Capabilities, jsontext.Value("{}"))
	return true
}
