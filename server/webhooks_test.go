package server_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/fermata/fermata/server"
	"github.com/fermata/fermata/server/internal/webhook"
)

// The secret, the message and the first signature are the example of the Standard Webhooks libraries.
func TestAStandardSecretSignsForBothKindsOfReceiver(t *testing.T) {
	const secret, id, body = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", "msg_p5jXN8AQM9LWM0D4loKWxJek", `{"test": 2432232314}`
	equal(t, "signature", strings.Fields(webhook.Sign([]byte(secret), id, "1614265330", []byte(body)))[0], "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=")

	now := strconv.FormatInt(time.Now().Unix(), 10)
	byText := func(secret string) string {
		mac := hmac.New(sha256.New, []byte(secret))
		fmt.Fprintf(mac, "%s.%s.%s", id, now, body)
		return "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
	}
	for _, plain := range []string{"c2VjcmV0", "whsec_not base64!", "whsec_"} {
		equal(t, "signature by "+plain, webhook.Sign([]byte(plain), id, now, []byte(body)), byText(plain))
	}
	both := webhook.Sign([]byte(secret), id, now, []byte(body))
	for signature, valid := range map[string]bool{both: true, strings.Fields(both)[0]: true, byText(secret): true, byText("other"): false, "": false} {
		header := http.Header{"Webhook-Id": {id}, "Webhook-Timestamp": {now}, "Webhook-Signature": {signature}}
		equal(t, "valid "+signature, server.VerifyWebhook(secret, header, []byte(body)) == nil, valid)
	}
}
