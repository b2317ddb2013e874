package login

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mcpipe/mcpipe/state"
)

const (
	recordFormat = "1"
	grantField   = "grant"

	maxGrantsPerUser = 100

	// Work on a grant, the provider's and the rule's included, ends before its lock does.
	workTimeout  = 20 * time.Second
	storeTimeout = 5 * time.Second
	lockTTL      = workTimeout + 2*storeTimeout
	lockPoll     = 25 * time.Millisecond
)

// grants keeps the grants in a store that replicas share.
type grants struct {
	store *store
	// namespace is part of every key. It names the resource and the provider, so
	// that a token works for no other, even where they share the store.
	namespace string
	ttl       time.Duration // the longest that a grant lasts unused
}

func (gs *grants) key(kind, id string) state.Key {
	return state.Key{Kind: kind, ID: digest(gs.namespace, id)}
}

func (gs *grants) grantKey(id string) state.Key { return gs.key("login", id) }

// create adds a record, or returns [state.ErrConflict].
func create(ctx context.Context, store state.Store, key state.Key, ttl time.Duration, fields map[string]string) error {
	set := map[string]string{state.FormatField: recordFormat}
	maps.Copy(set, fields)
	return store.Put(ctx, key, state.Change{Set: set, TTL: ttl, Unless: state.FormatField})
}

var errNoGrant = refuse(codeInvalidGrant, "The code or token is unknown, has expired, or was revoked. Sign in again.")

// read returns a grant as it is stored, or errNoGrant.
func (gs *grants) read(ctx context.Context, id string) (string, error) {
	record, err := gs.store.Get(ctx, gs.grantKey(id), 0)
	if errors.Is(err, state.ErrNotFound) {
		return "", errNoGrant
	}
	if err != nil {
		return "", err
	}
	return record.Fields[grantField], record.CheckFormat(recordFormat)
}

// get returns a grant that has not been opened, or errNoGrant.
func (gs *grants) get(ctx context.Context, id string) (*grant, error) {
	stored, err := gs.read(ctx, id)
	if err != nil {
		return nil, err
	}
	g := &grant{id: id, stored: stored}
	return g, json.Unmarshal([]byte(stored), g)
}

// find returns the grant that issued a token of one of kinds, or errNoGrant.
func (gs *grants) find(ctx context.Context, token string, kinds ...string) (*grant, error) {
	id := grantOf(token, kinds...)
	if id == "" {
		return nil, errNoGrant
	}
	g, err := gs.get(ctx, id)
	if err == nil && !g.issued(token) {
		return nil, errNoGrant
	}
	return g, err
}

func (gs *grants) encode(ctx context.Context, g *grant) (fields map[string]string, err error) {
	if g.SealedLogin, err = sealJSON(ctx, g.key, g.id, g.lifetime()+time.Minute, &g.login); err != nil {
		return nil, err
	}
	data, err := json.Marshal(g)
	return map[string]string{grantField: string(data)}, err
}

// add stores a new grant.
func (gs *grants) add(ctx context.Context, g *grant) error {
	fields, err := gs.encode(ctx, g)
	if err != nil {
		return err
	}
	if err := gs.noteUse(ctx, g); err != nil {
		return err
	}
	return create(ctx, gs.store, gs.grantKey(g.id), g.lifetime(), fields)
}

// save stores the changes to an opened grant, even if ctx is done: the provider's
// old tokens may be void. It never brings back a grant that has ended meanwhile.
func (gs *grants) save(ctx context.Context, g *grant) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	fields, err := gs.encode(ctx, g)
	if err != nil {
		return err
	}
	_, err = gs.store.Get(ctx, gs.grantKey(g.id), g.lifetime())
	if err == nil {
		err = gs.store.Put(ctx, gs.grantKey(g.id), state.Change{Set: fields})
	}
	if errors.Is(err, state.ErrNotFound) {
		return errNoGrant
	}
	return err
}

// end revokes every token of a grant.
func (gs *grants) end(ctx context.Context, id string) error {
	_, err := gs.store.Delete(ctx, gs.grantKey(id))
	return err
}

// update calls change with the current state of a grant, while no other replica
// can. Once change has begun, it does not matter whether its client is still there.
func (gs *grants) update(ctx context.Context, id string, change func(context.Context, *grant) error) error {
	lock := gs.key("login-lock", id)
	if err := gs.lock(ctx, lock); err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	expiry := time.Now().Add(lockTTL)
	defer func() {
		if time.Now().Before(expiry) { // after that, the lock may be another's
			_, _ = gs.store.Delete(ctx, lock) // if this fails, the lock expires
		}
	}()
	work, cancel := context.WithTimeout(ctx, workTimeout)
	defer cancel()
	g, err := gs.get(work, id)
	if err != nil {
		return err
	}
	return change(work, g)
}

func (gs *grants) lock(ctx context.Context, key state.Key) error {
	giveUp := time.After(workTimeout)
	for {
		// A cancelled write could take the lock, and leave nobody to release it.
		err := create(context.WithoutCancel(ctx), gs.store, key, lockTTL, nil)
		if !errors.Is(err, state.ErrConflict) {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-giveUp:
			return errors.New("another request is still refreshing the same login")
		case <-time.After(lockPoll):
		}
	}
}

// noteUse lists an opened grant as its user's latest, and ends those of the user's
// grants that were used longest ago, so that one user cannot fill the store.
func (gs *grants) noteUse(ctx context.Context, g *grant) error {
	const sortable = "20060102150405.000000000"
	key := gs.key("login-user", digest(g.login.Issuer, g.login.Subject))
	set := map[string]string{state.FormatField: recordFormat, g.id: time.Now().UTC().Format(sortable)}
	if err := gs.store.Put(ctx, key, state.Change{Set: set, TTL: gs.ttl + codeTTL}); err != nil {
		return err
	}
	record, err := gs.store.Get(ctx, key, 0)
	if err != nil {
		return err
	}
	ids := slices.DeleteFunc(slices.Collect(maps.Keys(record.Fields)), func(field string) bool { return field == state.FormatField })
	if len(ids) <= maxGrantsPerUser {
		return nil
	}
	slices.SortFunc(ids, func(a, b string) int { return cmp.Compare(record.Fields[a], record.Fields[b]) })
	oldest := ids[:len(ids)-maxGrantsPerUser]
	for _, id := range oldest {
		if err := gs.end(ctx, id); err != nil {
			return err
		}
	}
	return gs.store.Put(ctx, key, state.Change{Delete: oldest})
}

// useOnce records a value that works only once, or returns [state.ErrConflict].
func (gs *grants) useOnce(ctx context.Context, value string, ttl time.Duration) error {
	return create(ctx, gs.store, gs.key("login-used", value), ttl, nil)
}

func (gs *grants) isUsed(ctx context.Context, value string) (bool, error) {
	_, err := gs.store.Get(ctx, gs.key("login-used", value), 0)
	if errors.Is(err, state.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}
