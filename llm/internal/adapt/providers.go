package adapt

import "regexp"

// Rules is a set of things that a provider demands of a request, beyond what all do.
type Rules uint64

// Has reports whether any of the given rules is in the set.
func (r Rules) Has(rules Rules) bool { return r&rules != 0 }

// Rules about the fields of a request.
const (
	// MaxCompletionTokens: the limit on a reply has this name, and max_tokens is refused.
	MaxCompletionTokens Rules = 1 << iota
	// NoStreamOptions: usage comes unasked, and asking for it is refused.
	NoStreamOptions
	// NoForeignFields: a message may not have what other servers add, such as reasoning_content.
	NoForeignFields
	// NoEncryptedReasoning: the model does not reason, and asking for its reasoning is refused.
	NoEncryptedReasoning

	// ReasoningOnEveryReply: each reply must have reasoning_content, whoever wrote it.
	ReasoningOnEveryReply
	// ReasoningInTemplate: the model's template reads its earlier reasoning, and it does worse without.
	ReasoningInTemplate
	// SignedCalls: a reply's tool calls must have a thought signature, or the placeholder for one.
	SignedCalls
	// ThinksUnasked: the model thinks unless it is told not to.
	ThinksUnasked
	// NoReplay: the signed reasoning and other provider's data in this conversation are refused.
	NoReplay
	// NoThinking: the model cannot think in the middle of a turn that began without its thinking.
	NoThinking

	// PlainIDs: a call's ID is unique in the conversation, and has only letters, digits, _ and -.
	PlainIDs
	// ShortIDs: a call's ID is unique in the conversation, and at most 40 characters long.
	ShortIDs
	// NineCharacterIDs: a call's ID is unique in the conversation, and is nine letters and digits.
	NineCharacterIDs
	// FewCalls: a reply has at most 128 calls.
	FewCalls
	// CallsNeedTools: a request that offers no tools has no calls or results.
	CallsNeedTools

	// OneSystemMessage: instructions come once, before all else.
	OneSystemMessage
	// UserFirst: the conversation opens with the user.
	UserFirst
	// NoReplyLast: the conversation does not end with a reply.
	NoReplyLast
	// Alternate: no two messages in a row are the user's, or are replies.
	Alternate
	// NoUserAfterResult: only a reply may follow a tool's result.
	NoUserAfterResult
	// NoEmptyMessages: each message has text, an attachment or a call.
	NoEmptyMessages

	// TextResults: a tool's result holds only text.
	TextResults
	// NoImages: the model cannot see.
	NoImages
	// NoImageURLs: the server does not fetch images.
	NoImageURLs
	// NoPDFs: the model cannot read a PDF.
	NoPDFs
	// NoPDFURLs: the server does not fetch a PDF.
	NoPDFURLs
	// PDFAsImage: a PDF is written as an image_url.
	PDFAsImage
	// PDFAsDocumentURL: a PDF is written as a document_url.
	PDFAsDocumentURL
	// NoAudio: the model cannot hear.
	NoAudio

	// OpenAPISchemas: a schema keeps to a part of OpenAPI 3.0: one type, no $ref, no const.
	OpenAPISchemas
	// PlainPropertyNames: a tool's properties are named in 1 to 64 letters, digits, _, . and -.
	PlainPropertyNames
	// ShortDescriptions: a tool is described in at most 1,024 characters.
	ShortDescriptions
	// ClosedOutput: an output schema has no map, no value of any type, no recursion and no bounds.
	ClosedOutput
	// NoOutputSchema: the model can be told to write JSON, and cannot be held to a schema.
	NoOutputSchema
)

// ofOneConversation are the rules that say nothing of the next request to the same model.
const ofOneConversation = NoReplay | NoThinking

// The rules of each API, whoever serves it.
const (
	ChatCompletions = TextResults
	Responses       = ShortIDs | NoAudio
	Messages        = PlainIDs | UserFirst | NoEmptyMessages | NoAudio | PlainPropertyNames | ClosedOutput
)

// difference is one way in which a provider, or a family of models, departs from its API.
// It applies if the server's host or the model's name matches. Behind a gateway
// or an alias neither may, and then the provider's refusal gives it away.
type difference struct {
	host, model, refusal *regexp.Regexp
	rules                Rules
}

// differences is all that is known of particular providers. Every row that
// matches applies, so a Mistral model on OpenRouter keeps Mistral's rules.
var differences = []difference{
	// OpenAI and Azure
	{
		host:    match(`(^|\.)(openai|azure|azure-api)\.`),
		refusal: match(`tool_calls\S*: (string|array) too long|unknown parameter: 'messages`),
		rules:   ShortIDs | FewCalls | NoForeignFields,
	},
	{
		host:    match(`(^|\.)api\.openai\.`),
		model:   match(`^(o\d|gpt-([5-9]|\d\d+[.-]\d)|codex)`),
		refusal: match(`use .?max_completion_tokens`),
		rules:   MaxCompletionTokens,
	},
	{model: match(`^(ft:)?(gpt-[34]|chatgpt)`), refusal: match(`encrypted content is not supported`), rules: NoEncryptedReasoning},
	{refusal: match(`description\S*: string too long`), rules: ShortDescriptions}, // Azure's older API versions
	{refusal: match(`invalid_encrypted_content|encrypted content.*could not be|item with id .* not found|without its required`), rules: NoReplay},

	// Anthropic
	{model: match(`claude-[a-z]+-(4[.-][6-9]|[5-9])\b`), refusal: match(`assistant message prefill|final assistant content`), rules: NoReplyLast},
	{model: match(`claude-[a-z]+-(5[.-][1-9]|[6-9])\b`), rules: ThinksUnasked},
	{model: match(`claude`), rules: Messages &^ ClosedOutput}, // through a server that speaks Chat Completions
	{refusal: match(`must define .?tools|toolConfig field must be defined|without .?tools=`), rules: CallsNeedTools},
	{refusal: match(`signature.? in .?thinking|thinking.? blocks?.* cannot be modified|redacted_thinking|block_binding|thinking-binding|srvtoolu_`), rules: NoReplay},
	{refusal: match(`must start with a thinking block`), rules: NoThinking | NoReplay}, // with a fixed budget for thinking

	// Gemini
	{
		host:    match(`(generativelanguage|aiplatform)\.`),
		model:   match(`^(models/)?gemini`),
		refusal: match(`missing a .?thought_signature|function_declarations|function call turn comes|content part type: file`),
		rules: SignedCalls | OpenAPISchemas | ClosedOutput | PDFAsImage |
			UserFirst | Alternate | NoReplyLast | NoEmptyMessages,
	},
	{model: match(`/gemini`), rules: SignedCalls | OpenAPISchemas | ClosedOutput | UserFirst | Alternate | NoEmptyMessages},
	{refusal: match(`(corrupted|invalid) thought.signature|thought signature is not valid`), rules: NoReplay},

	// DeepSeek
	{
		host:    match(`(^|\.)deepseek\.`),
		model:   match(`^deepseek-(chat|reasoner|flash|v[4-9])`),
		refusal: match(`reasoning.content.*(passed back|is missing)|missing .?reasoning_content`),
		rules:   ReasoningOnEveryReply | NoReplyLast,
	},
	{host: match(`(^|\.)deepseek\.`), model: match(`^deepseek-(chat|reasoner|flash|v[4-9])`), rules: NoOutputSchema | NoPDFs | NoAudio},

	// Mistral
	{
		host:    match(`(^|\.)mistral\.`),
		model:   match(`(mi[sx]|mini?s|magis|devs|codes|pix|vox)tral`),
		refusal: match(`with a length of 9|unexpected role '|expected last role|either content or tool_calls|extra_forbidden`),
		rules: NineCharacterIDs | NoForeignFields | OneSystemMessage |
			UserFirst | Alternate | NoReplyLast | NoUserAfterResult | NoEmptyMessages,
	},
	{host: match(`(^|\.)mistral\.`), refusal: match(`stream_options`), rules: NoStreamOptions},
	{host: match(`(^|\.)mistral\.`), rules: PDFAsDocumentURL},

	// Groq
	{host: match(`(^|\.)groq\.`), refusal: match(`property '\w+' is unsupported`), rules: NoForeignFields | NoPDFs | NoAudio},

	// Ollama, and the chat templates that it, vLLM and llama.cpp run
	{host: match(`(^|\.)ollama\b|:11434$`), refusal: match(`image urls are not currently supported`), rules: NoImageURLs | NoPDFs},
	{
		model:   match(`qwen|qwq`),
		refusal: match(`system message must be at the beginning|no user query found`),
		rules:   OneSystemMessage | UserFirst | ReasoningInTemplate,
	},
	{model: match(`gemma`), refusal: match(`roles must alternate|successive user or assistant`), rules: OneSystemMessage | UserFirst | Alternate},

	// What a model can take varies too much to list, so it is learnt from the refusal.
	{refusal: match(`image input|image_url is only supported|unknown variant .image_url|not a multimodal|(not|n't) support (image|vision)|content must be a string`), rules: NoImages},
	{refusal: match(`(part type|invalid value|unknown variant):? .?file\b|unsupported content\[\]\.type|invalid message format|(not|n't) support (pdf|file)`), rules: NoPDFs},
	{refusal: match(`input_audio|audio input|either text or image_url type`), rules: NoAudio},
	{refusal: match(`response_format type is unavailable|support response format .json_schema|json_schema. is not supported`), rules: NoOutputSchema},
}

func match(pattern string) *regexp.Regexp { return regexp.MustCompile(`(?i)` + pattern) }

// rulesWhere joins the rules of the differences whose chosen pattern matches text.
func rulesWhere(text string, pattern func(difference) *regexp.Regexp) (rules Rules) {
	for _, d := range differences {
		if p := pattern(d); p != nil && p.MatchString(text) {
			rules |= d.rules
		}
	}
	return rules
}
