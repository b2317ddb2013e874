package login_test

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/net/html"
	"golang.org/x/oauth2"
)

const (
	webRedirectURI = "https://app.example/back?tab=1"
	fuzzDocumentID = "https://app.example/client.json"
	assertionType  = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
	markup         = `</bdi><img src=x onerror='alert(1)'>`
	pkce           = "&response_type=code&code_challenge_method=S256&code_challenge={challenge}"
)

// fuzzSteps are the steps of a login that read outside input. Each takes text as its
// query or its body. A name in braces there stands for a value of the running login.
var fuzzSteps = []struct {
	send  func(l *fuzzedLogin, text string)
	seeds []string
}{
	{(*fuzzedLogin).fuzzRegister, []string{
		`{"client_name":"` + markup + `","redirect_uris":["https://a.example/'x'&y=(1)"],"token_endpoint_auth_method":"none"}`,
		`{"redirect_uris":["cursor://app/back","http://[::1]:9/"],"grant_types":["authorization_code"],"response_types":["code"]}`,
		`{"redirect_uris":["http://localhost/"],"token_endpoint_auth_method":"private_key_jwt","jwks":{keys}}`,
		`{"redirect_uris":["http://localhost/"],"token_endpoint_auth_method":"private_key_jwt","jwks":{"keys":[{"kty":"RSA","n":"AQAB","e":"AQAB"}]}}`,
		`{"redirect_uris":["http://localhost/"],"token_endpoint_auth_method":"private_key_jwt","jwks":{"keys":7}}`,
		`{"redirect_uris":["http://localhost/"],"token_endpoint_auth_method":"private_key_jwt","jwks_uri":"https://app.example/keys"}`,
		`{"redirect_uris":["app:"],"token_endpoint_auth_method":"private_key_jwt","jwks":{"keys":[null,{},{"kty":"OKP","crv":"Ed25519","x":"AA"}]}}`,
		`{"redirect_uris":["https://a.example:99999/%41?code=1&%25"],"client_name":"\u202e\u0000","token_endpoint_auth_method":"client_secret_post"}`,
		`{"redirect_uris":["javascript:alert(1)"]}`, `{"redirect_uris":["https://a.example@b.example/"]}`, `{"redirect_uris":["https://a.example/?%"]}`, `[`,
	}},
	{(*fuzzedLogin).fuzzDocument, []string{
		`{"client_id":"` + fuzzDocumentID + `","client_name":"` + markup + `","redirect_uris":["https://a.example/back"]}`,
		`{"client_id":"` + fuzzDocumentID + `","client_name":"A","redirect_uris":["app:back"],"token_endpoint_auth_method":"private_key_jwt","jwks":{keys}}`,
		`{"client_id":"` + fuzzDocumentID + `","client_name":"A","redirect_uris":["data:text/html,x"]}`,
		`{"client_id":"https://other.example/c","client_name":"A","redirect_uris":["https://a.example/"]}`, `null`,
	}},
	{(*fuzzedLogin).fuzzAuthorize, []string{
		"client_id={client}&redirect_uri=http://127.0.0.1:9/callback&scope=read+write&state=" + url.QueryEscape(markup) + pkce,
		"client_id={client}&redirect_uri=" + url.QueryEscape(webRedirectURI) + "&resource=https://mcp.example/mcp&response_mode=query" + pkce,
		"client_id={client}&redirect_uri=" + url.QueryEscape(webRedirectURI) + "&state=%22%3E%3Cb%3E&response_type=token",
		"client_id={client}&redirect_uri=https://app.example.other.example/back%3Ftab%3D1" + pkce,
		"client_id={client}&redirect_uri=http://127.0.0.1:9/other&scope=admin" + pkce,
		"client_id=" + fuzzDocumentID + pkce, "client_id=https://app.example/other" + pkce, "client_id=%zz;&client_id",
	}},
	{(*fuzzedLogin).fuzzConsent, []string{
		"request={request}&csrf={csrf}&decision=approve", "request={request}&csrf={csrf}&decision=deny",
		"request={request}%26scope%3Dwrite&csrf={csrf}&decision=approve", "request={request}&csrf=&decision=approve",
	}},
	{(*fuzzedLogin).fuzzCallback, []string{
		"state={state}&code={code}&iss=https://idp.example", "state={state}&code=guess&iss=https://idp.example", "state={state}&code={code}",
		"state={state}&iss=https://idp.example&error=access_denied&error_description=" + url.QueryEscape(markup), "state=guess&code={code}",
	}},
	{(*fuzzedLogin).fuzzToken, []string{
		"grant_type=authorization_code&code={code}&code_verifier={verifier}&client_id={client}&redirect_uri=" + redirectURI,
		"grant_type=authorization_code&code={code}&code_verifier={verifier}&client_id={other}",
		"grant_type=authorization_code&code={code}&code_verifier={challenge}&client_id={client}",
		"grant_type=authorization_code&code={refresh}&code_verifier={verifier}&client_id={client}",
		"grant_type=refresh_token&refresh_token={refresh}&client_id={client}&scope=read&resource=https://mcp.example/mcp/",
		"grant_type=refresh_token&refresh_token={refresh}x&client_id={client}", "grant_type=refresh_token&refresh_token={access}&client_id={client}",
		"grant_type=refresh_token&refresh_token={refresh}&client_assertion=e30.e30.AA&client_assertion_type=" + assertionType,
	}},
	{(*fuzzedLogin).fuzzRevoke, []string{
		"token={access}&client_id={client}", "token={refresh}&client_id={other}", "token={refresh}.&client_id={client}&token_type_hint=refresh_token",
	}},
	{(*fuzzedLogin).fuzzAssertion, []string{
		`{"iss":"{client}","sub":"{client}","aud":["https://mcp.example"],"jti":"1","exp":{soon}}`,
		`{"iss":"{client}","sub":["{client}"],"aud":"https://mcp.example","jti":{},"exp":1e300,"nbf":"x"}`,
		`{"iss":"{client}","sub":"{client}","aud":"https://mcp.example","jti":"1","exp":1}`,
	}},
}

// FuzzLogin sends one step of a login with any text and one more header, and takes the
// login on from there for as long as the server goes along. Every host is a handler in this process.
func FuzzLogin(f *testing.F) {
	headers := []string{"Authorization: Basic YTolenp6", "Origin: https://other.example", "Content-Type: text/plain", "Cookie: __Host-mcp-consent-a=b"}
	for i, step := range fuzzSteps {
		for _, seed := range step.seeds {
			f.Add(uint8(i), seed, "")
		}
		f.Add(uint8(i), step.seeds[0], headers[i%len(headers)])
	}
	f.Fuzz(func(t *testing.T, step uint8, text, header string) {
		l := &fuzzedLogin{header: header, key: newSigner(), allowed: []string{redirectURI, webRedirectURI}}
		l.document = `{"client_id":"` + fuzzDocumentID + `","client_name":"App","redirect_uris":["` + webRedirectURI + `"]}`
		run(t, func(f *fixture) {
			l.start(f)
			fuzzSteps[int(step)%len(fuzzSteps)].send(l, text)
		}, func(f *fixture) { f.options.DocumentClient = &http.Client{Transport: l} })
	})
}

// A fuzzedLogin is a fixture that checks every response of the server.
type fuzzedLogin struct {
	*fixture
	header   string   // to send with the fuzzed request, as "Name: value"
	key      signer   // the client's
	document string   // at fuzzDocumentID
	allowed  []string // the redirect URIs that the client has registered
}

// RoundTrip answers for every URL that a client can name, so nothing is dialled and no host is down.
func (l *fuzzedLogin) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	if r.URL.String() == fuzzDocumentID {
		_, _ = w.WriteString(l.document)
	} else {
		reply(w, http.StatusOK, l.key.keys())
	}
	return w.Result(), nil
}

func (l *fuzzedLogin) start(f *fixture) {
	l.fixture = f
	server := f.hosts["mcp.example"]
	f.hosts["mcp.example"] = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		issued := len(f.provider.secrets)
		server.ServeHTTP(w, r)
		l.check(w.(*httptest.ResponseRecorder), len(f.provider.secrets) > issued)
	})
	f.clientID = f.register(object{"redirect_uris": l.allowed, "token_endpoint_auth_method": "none"}).want(201).field("client_id")
}

// check has the rules for any response. identified says that the provider gave tokens meanwhile.
func (l *fuzzedLogin) check(w *httptest.ResponseRecorder, identified bool) {
	location := w.Header().Get("Location")
	switch {
	case w.Code >= 500:
		l.Errorf("status %d: %s\n%s", w.Code, w.Body, l.log)
	case strings.HasPrefix(location, l.provider.issuer+"/authorize?") && !strings.Contains(location, "iss="):
	case location != "":
		l.checkDestination(location)
		if strings.Contains(location, "code=mcp1c.") && !identified {
			l.Errorf("a code was issued although the provider had named no user: %s", location)
		}
	case strings.HasPrefix(w.Header().Get("Content-Type"), "text/html"):
		l.checkPage(w.Body.String())
	case w.Code >= 400 && (response{body: w.Body.String()}).field("error") == "":
		l.Errorf("status %d without an OAuth error: %s", w.Code, w.Body)
	}
}

var (
	loopbackPort  = regexp.MustCompile(`^(?i:(http://(?:127\.[\d.]+|localhost|\[[^\]]+\]))):\d+`)
	activeSchemes = regexp.MustCompile(`^(?i:javascript|vbscript|data|blob|file):`)
)

func (l *fuzzedLogin) checkDestination(location string) {
	asInLink := strings.NewReplacer("'", "%27", "(", "%28", ")", "%29") // html/template escapes these
	plain := func(uri string) string { return asInLink.Replace(loopbackPort.ReplaceAllString(uri, "$1")) }
	registered := slices.ContainsFunc(l.allowed, func(uri string) bool {
		separator := "?"
		if strings.Contains(uri, "?") {
			separator = "&"
		}
		return strings.HasPrefix(plain(location), plain(uri)+separator)
	})
	if !registered || activeSchemes.MatchString(location) || strings.ContainsAny(location, "#\\ \t\r\n") {
		l.Errorf("the browser is sent to %q, and the client has registered %q", location, l.allowed)
	}
}

// pageMarkup has the elements of the built-in pages, each with its attributes.
var pageMarkup = map[string]string{
	"html": "lang", "head": "", "meta": "charset name content", "link": "rel href", "style": "", "title": "", "body": "", "main": "",
	"h1": "", "h2": "", "p": "class", "bdi": "", "strong": "", "code": "class", "dl": "", "div": "", "dt": "", "dd": "", "ul": "", "li": "",
	"a": "href", "form": "method action", "input": "type name value", "button": "type name value",
}

func (l *fuzzedLogin) checkPage(page string) {
	for node := range must(html.Parse(strings.NewReader(page))).Descendants() {
		attributes, known := pageMarkup[node.Data]
		if node.Type == html.CommentNode || node.Type == html.ElementNode && !known {
			l.Errorf("the page has <%s>:\n%s", node.Data, page)
		}
		for _, attribute := range node.Attr {
			if !slices.Contains(strings.Fields(attributes), attribute.Key) || attribute.Key == "action" && attribute.Val != "/oauth/consent" {
				l.Errorf("the page has <%s %s=%q>:\n%s", node.Data, attribute.Key, attribute.Val, page)
			}
			if node.Data == "a" {
				l.checkDestination(attribute.Val)
			}
		}
	}
}

// fill replaces the names in braces. values are more names and values, in turn.
func (l *fuzzedLogin) fill(text string, values ...string) string {
	return strings.NewReplacer(append(values, "{client}", l.clientID, "{verifier}", verifier,
		"{challenge}", oauth2.S256ChallengeFromVerifier(verifier), "{keys}", string(must(json.Marshal(l.key.keys()))))...).Replace(text)
}

// send sends text as it is: as the query of a GET, or as the body of a POST.
func (l *fuzzedLogin) send(method, path, text string) response {
	r := must(http.NewRequestWithContext(l.Context(), method, origin+path, strings.NewReader(text)))
	if method == http.MethodGet {
		r.URL.RawQuery = text
	}
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if name, value, ok := strings.Cut(l.header, ": "); ok {
		r.Header.Set(name, value)
	}
	answer, err := l.browser.Do(r)
	if err != nil {
		l.Fatal(err)
	}
	defer answer.Body.Close()
	return response{l.T, answer.StatusCode, answer.Header, string(must(io.ReadAll(answer.Body)))}
}

// finish approves a consent page, signs in, and returns the code. Any other response gives "".
func (l *fuzzedLogin) finish(page response) string {
	if page.status != http.StatusOK {
		return ""
	}
	atProvider := l.post("/oauth/consent", page.form()).want(303).location()
	back := l.get(l.get(atProvider).want(302).location()).want(303).location()
	code := issuedCode.FindStringSubmatch(back)
	if code == nil {
		l.Fatalf("an approved login ended at %s", back)
	}
	return code[1]
}

var issuedCode = regexp.MustCompile(`[?&]code=(mcp1c\.[^&]+)&iss=`)

// signInAs takes the client that metadata describes through a login, with its first redirect URI.
func (l *fuzzedLogin) signInAs(clientID, metadata string) {
	var described struct {
		RedirectURIs []string `json:"redirect_uris"`
	}
	_ = json.Unmarshal([]byte(metadata), &described) // what is malformed registers nothing
	l.clientID, l.allowed = clientID, described.RedirectURIs
	first := append(described.RedirectURIs, redirectURI)[0]
	l.authorize("redirect_uri", first, "scope", "unknown")
	if code := l.finish(l.authorize("redirect_uri", first)); code != "" {
		claims := object{"iss": clientID, "sub": clientID, "aud": origin, "jti": "1", "exp": time.Now().Unix() + 60}
		l.exchange(code, "redirect_uri", first, "client_assertion_type", assertionType, "client_assertion", l.key.sign(claims))
	}
}

func (l *fuzzedLogin) fuzzRegister(text string) {
	text = l.fill(text)
	if answer := l.send(http.MethodPost, "/oauth/register", text); answer.status == http.StatusCreated {
		l.signInAs(answer.field("client_id"), text)
	}
}

func (l *fuzzedLogin) fuzzDocument(text string) {
	l.document = l.fill(text)
	l.signInAs(fuzzDocumentID, l.document)
}

func (l *fuzzedLogin) fuzzAuthorize(text string) {
	l.finish(l.send(http.MethodGet, "/oauth/authorize", l.fill(text)))
}

func (l *fuzzedLogin) fuzzConsent(text string) {
	shown := l.authorize().form()
	text = l.fill(text, "{request}", url.QueryEscape(shown.Get("request")), "{csrf}", shown.Get("csrf"))
	sent, _ := url.ParseQuery(text)
	approved := sent.Get("request") == shown.Get("request") && sent.Get("csrf") == shown.Get("csrf") && sent.Get("decision") == "approve"
	if strings.HasPrefix(l.send(http.MethodPost, "/oauth/consent", text).location(), l.provider.issuer) && !approved {
		l.Error("the login went on without the approval of the request that was shown")
	}
}

func (l *fuzzedLogin) fuzzCallback(text string) {
	given := must(url.Parse(l.callbackURL())).Query()
	text = l.fill(text, "{state}", given.Get("state"), "{code}", given.Get("code"))
	sent, _ := url.ParseQuery(text)
	genuine := sent.Get("state") == given.Get("state") && sent.Get("code") == given.Get("code") && sent.Get("iss") == given.Get("iss")
	if issuedCode.MatchString(l.send(http.MethodGet, "/oauth/callback", text).location()) && !genuine {
		l.Error("a code was issued for an answer that is not the provider's")
	}
}

// sendAbout posts text, which may name the tokens of a login and values. It also returns the form as it was sent.
func (l *fuzzedLogin) sendAbout(tokens response, path, text string, values ...string) (response, url.Values) {
	other := l.register(object{"redirect_uris": l.allowed, "token_endpoint_auth_method": "none"}).field("client_id")
	text = l.fill(text, append(values, "{other}", other, "{access}", tokens.field("access_token"), "{refresh}", tokens.field("refresh_token"))...)
	sent, _ := url.ParseQuery(text)
	return l.send(http.MethodPost, path, text), sent
}

func (l *fuzzedLogin) fuzzToken(text string) {
	tokens, code := l.signIn(), l.code()
	answer, sent := l.sendAbout(tokens, "/oauth/token", text, "{code}", code)
	byCode := sent.Get("grant_type") == "authorization_code" && sent.Get("code") == code && sent.Get("code_verifier") == verifier &&
		cmp.Or(sent.Get("redirect_uri"), redirectURI) == redirectURI
	byRefresh := sent.Get("grant_type") == "refresh_token" && sent.Get("refresh_token") == tokens.field("refresh_token")
	switch granted := (byCode || byRefresh) && sent.Get("client_id") == l.clientID; {
	case answer.status != http.StatusOK:
		wantText(l.T, answer.body, "!mcp1a.", "!mcp1r.")
		l.exchange(code).want(200) // a refused request uses nothing up
	case !granted:
		l.Errorf("tokens were issued without a grant: %v", sent)
	default:
		l.wantCaller(answer, "u1 of acme.example, roles [admin], scopes [read]")
	}
	l.caller(tokens)
}

func (l *fuzzedLogin) fuzzRevoke(text string) {
	tokens := l.signIn()
	answer, sent := l.sendAbout(tokens, "/oauth/revoke", text)
	named := sent.Get("token") == tokens.field("access_token") || sent.Get("token") == tokens.field("refresh_token")
	if answer.status == http.StatusOK && named && sent.Get("client_id") == l.clientID {
		l.wantInvalid(tokens.field("access_token"))
	} else {
		l.caller(tokens)
	}
}

// fuzzAssertion has the client sign text as the claims of its assertion.
func (l *fuzzedLogin) fuzzAssertion(text string) {
	l.clientID = l.register(object{"redirect_uris": l.allowed, "token_endpoint_auth_method": "private_key_jwt", "jwks": l.key.keys()}).field("client_id")
	text = l.fill(text, "{soon}", strconv.FormatInt(time.Now().Unix()+60, 10))
	form := l.exchangeForm(l.code(), "client_assertion_type", assertionType, "client_assertion", l.key.signJSON([]byte(text)))
	var claims object
	_ = json.Unmarshal([]byte(text), &claims) // what is malformed claims nothing
	named := claims["iss"] == l.clientID && claims["sub"] == l.clientID && claims["exp"] != nil && strings.Contains(fmt.Sprint(claims["aud"]), origin)
	if l.send(http.MethodPost, "/oauth/token", form.Encode()).status == http.StatusOK && !named {
		l.Errorf("tokens were issued for the claims %s", text)
	}
}
