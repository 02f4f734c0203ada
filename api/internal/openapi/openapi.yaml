openapi: 3.1.0
info:
  title: Tacho
  version: "1"
  description: >-
    One server for the APIs of OpenAI, Anthropic, Ollama, llama-server and tabbyAPI, which reports what each request cost.
    In a request, null means absent and unknown keys are ignored. A reply leaves out a figure that is not known,
    and may gain keys in a later release. The schema of an event stream is that of the JSON in each data line,
    and the schema of application/x-ndjson that of each line.
# A server with no key needs none.
security: [{bearer: []}, {apiKey: []}, {}]
tags:
  - {name: OpenAI}
  - {name: Anthropic}
  - {name: Ollama, description: "Ollama's other routes, such as /api/create and /api/push, answer 400."}
  - {name: llama-server}
  - {name: tabbyAPI}
  - {name: History, description: A key that is not admin sees only its own requests.}
  - {name: Admin, description: A key that is not admin gets 403.}
  - {name: Server}

paths:
  /v1/chat/completions:
    post:
      tags: [OpenAI]
      summary: Continue a conversation
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/ChatRequest"}}}}
      responses: &completion
        "200":
          description: "The reply, or its chunks and then `data: [DONE]`."
          headers: &id {X-Request-Id: {description: The id in the log and the history., schema: {type: string}}}
          content: {application/json: {schema: {$ref: "#/components/schemas/Completion"}}, text/event-stream: {schema: {anyOf: [{$ref: "#/components/schemas/Completion"}, {$ref: "#/components/schemas/Error"}]}}}
        default: &error {$ref: "#/components/responses/Error"}
  /v1/completions:
    post:
      tags: [OpenAI]
      summary: Continue a text
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/TextRequest"}}}}
      responses: *completion
  /v1/responses:
    post:
      tags: [OpenAI]
      summary: Create a response
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/ResponseRequest"}}}}
      responses:
        "200":
          description: The response, or its events.
          headers: *id
          content: {application/json: {schema: {$ref: "#/components/schemas/Response"}}, text/event-stream: {schema: {$ref: "#/components/schemas/ResponseEvent"}}}
        default: *error
  /v1/responses/{id}:
    parameters: &byID [{name: id, in: path, required: true, schema: {type: string}}]
    get:
      tags: [OpenAI]
      summary: Read a stored response
      responses:
        "200": {description: The response., content: {application/json: {schema: {$ref: "#/components/schemas/Response"}}}}
        default: *error
    delete:
      tags: [OpenAI]
      summary: Delete a stored response
      responses:
        "200": {description: It is gone., content: {application/json: {schema: {$ref: "#/components/schemas/Deleted"}}}}
        default: *error
  /v1/embeddings:
    post:
      tags: [OpenAI]
      summary: Turn texts into vectors
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/EmbeddingsRequest"}}}}
      responses:
        "200": {description: A vector for each input., content: {application/json: {schema: {$ref: "#/components/schemas/Embeddings"}}}}
        default: *error
  /v1/models:
    get:
      tags: [OpenAI]
      summary: List the key's models, and load none
      responses:
        "200": {description: The models., content: {application/json: {schema: {$ref: "#/components/schemas/Models"}}}}
        default: *error
  /v1/models/{id}:
    parameters: *byID
    get:
      tags: [OpenAI]
      summary: Describe a model, by a name or alias that may hold slashes
      responses:
        "200": {description: The model., content: {application/json: {schema: {$ref: "#/components/schemas/Model"}}}}
        default: *error

  /v1/messages:
    post:
      tags: [Anthropic]
      summary: Create a message
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/MessageRequest"}}}}
      responses:
        "200":
          description: The message, or its events.
          headers: *id
          content: {application/json: {schema: {$ref: "#/components/schemas/Message"}}, text/event-stream: {schema: {$ref: "#/components/schemas/MessageEvent"}}}
        default: &anthropicError {$ref: "#/components/responses/AnthropicError"}
  /v1/messages/count_tokens:
    post:
      tags: [Anthropic]
      summary: Count a message's prompt
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/MessageRequest"}}}}
      responses:
        "200": {description: The count., content: {application/json: {schema: {type: object, properties: {input_tokens: {type: integer}}}}}}
        default: *anthropicError

  /api/chat:
    post:
      tags: [Ollama]
      summary: Continue a conversation or, with no messages, load or unload a model
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/OllamaChatRequest"}}}}
      responses:
        "200":
          description: The reply, or its lines.
          content:
            application/json: {schema: {$ref: "#/components/schemas/OllamaReply"}}
            application/x-ndjson: {schema: {anyOf: [{$ref: "#/components/schemas/OllamaReply"}, {$ref: "#/components/schemas/OllamaError"}]}}
        default: &ollamaError {$ref: "#/components/responses/OllamaError"}
  /api/generate:
    post:
      tags: [Ollama]
      summary: Answer a prompt or, with none, load or unload a model
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/OllamaGenerateRequest"}}}}
      responses:
        "200":
          description: The reply, or its lines.
          content:
            application/json: {schema: {$ref: "#/components/schemas/OllamaReply"}}
            application/x-ndjson: {schema: {anyOf: [{$ref: "#/components/schemas/OllamaReply"}, {$ref: "#/components/schemas/OllamaError"}]}}
        default: *ollamaError
  /api/embed:
    post:
      tags: [Ollama]
      summary: Turn texts into vectors
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/OllamaEmbedRequest"}}}}
      responses:
        "200": {description: A vector for each input., content: {application/json: {schema: {$ref: "#/components/schemas/OllamaEmbeddings"}}}}
        default: *ollamaError
  /api/embeddings:
    post:
      tags: [Ollama]
      summary: Turn one text, the prompt, into a vector
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/OllamaEmbedRequest"}}}}
      responses:
        "200": {description: The vector., content: {application/json: {schema: {$ref: "#/components/schemas/OllamaEmbedding"}}}}
        default: *ollamaError
  /api/tags:
    get:
      tags: [Ollama]
      summary: List the key's models, presets and aliases, and load none
      responses:
        "200": {description: The models., content: {application/json: {schema: {$ref: "#/components/schemas/OllamaModels"}}}}
        default: *ollamaError
    head:
      tags: [Ollama]
      summary: The same, as a status alone
      responses: {"200": {description: The key is good.}, default: {description: It is not.}}
  /api/ps:
    get:
      tags: [Ollama]
      summary: List the key's models that are loaded
      responses:
        "200": {description: The models., content: {application/json: {schema: {$ref: "#/components/schemas/OllamaModels"}}}}
        default: *ollamaError
  /api/show:
    post:
      tags: [Ollama]
      summary: Describe a model, and do not load it
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/OllamaNameRequest"}}}}
      responses:
        "200": {description: The model., content: {application/json: {schema: {$ref: "#/components/schemas/OllamaCard"}}}}
        default: *ollamaError
  /api/pull:
    post:
      tags: [Ollama]
      summary: Download and serve a model, as an admin
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/OllamaNameRequest"}}}}
      responses:
        "200":
          description: The progress, which ends with the status success.
          content:
            application/json: {schema: {$ref: "#/components/schemas/OllamaProgress"}}
            application/x-ndjson: {schema: {anyOf: [{$ref: "#/components/schemas/OllamaProgress"}, {$ref: "#/components/schemas/OllamaError"}]}}
        default: *ollamaError
  /api/version:
    get:
      tags: [Ollama]
      summary: The release of Ollama whose API this follows
      responses:
        "200": {description: The version., content: {application/json: {schema: {$ref: "#/components/schemas/OllamaVersion"}}}}
        default: *ollamaError
    head:
      tags: [Ollama]
      summary: The same, as a status alone
      responses: {"200": {description: The key is good.}, default: {description: It is not.}}

  /completion:
    post:
      tags: [llama-server]
      summary: Continue a text
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/LlamaRequest"}}}}
      responses: &llamaCompletion
        "200":
          description: The reply, a list of them for several choices, or their chunks.
          headers: *id
          content:
            application/json: {schema: {anyOf: [{$ref: "#/components/schemas/LlamaCompletion"}, {type: array, items: {$ref: "#/components/schemas/LlamaCompletion"}}]}}
            text/event-stream: {schema: {anyOf: [{$ref: "#/components/schemas/LlamaCompletion"}, {$ref: "#/components/schemas/Error"}]}}
        default: *error
  /infill:
    post:
      tags: [llama-server]
      summary: Write the code that goes at a cursor
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/InfillRequest"}}}}
      responses: *llamaCompletion
  /v1/rerank:
    post:
      tags: [llama-server]
      summary: Rate documents as answers to a query
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/RerankRequest"}}}}
      responses:
        "200": {description: The documents in order of merit., content: {application/json: {schema: {$ref: "#/components/schemas/Ranking"}}}}
        default: *error
  /tokenize:
    post:
      tags: [llama-server]
      summary: Turn text into tokens
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/TokenizeRequest"}}}}
      responses:
        "200": {description: The tokens., content: {application/json: {schema: {$ref: "#/components/schemas/Tokens"}}}}
        default: *error
  /detokenize:
    post:
      tags: [llama-server]
      summary: Turn tokens into text
      requestBody: {required: true, content: {application/json: {schema: {type: object, required: [tokens], properties: {model: {type: string}, tokens: {$ref: "#/components/schemas/TokenIds"}}}}}}
      responses:
        "200": {description: The text., content: {application/json: {schema: {type: object, properties: {content: {type: string}}}}}}
        default: *error
  /apply-template:
    post:
      tags: [llama-server]
      summary: Render a conversation
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/ChatRequest"}}}}
      responses:
        "200": {description: The prompt., content: {application/json: {schema: {type: object, properties: {prompt: {type: string}}}}}}
        default: *error
  /props:
    get:
      tags: [llama-server]
      summary: Read a model's template and sizes
      parameters: &ofModel [{name: model, in: query, description: "Default: default_model.", schema: {type: string}}]
      responses:
        "200": {description: The properties., content: {application/json: {schema: {$ref: "#/components/schemas/Props"}}}}
        default: *error
  /lora-adapters:
    get:
      tags: [llama-server]
      summary: List a model's adapters
      parameters: *ofModel
      responses:
        "200": {description: The adapters., content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Adapter"}}}}}
        default: *error

  /v1/model:
    get:
      tags: [tabbyAPI]
      summary: Describe a model, with its parameters
      parameters: *ofModel
      responses:
        "200": {description: The model., content: {application/json: {schema: {$ref: "#/components/schemas/Model"}}}}
        default: *error
  /v1/token/encode:
    post:
      tags: [tabbyAPI]
      summary: Turn text or messages into tokens
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/EncodeRequest"}}}}
      responses:
        "200": {description: The tokens., content: {application/json: {schema: {$ref: "#/components/schemas/Tokens"}}}}
        default: *error
  /v1/token/decode:
    post:
      tags: [tabbyAPI]
      summary: Turn tokens into text
      requestBody: {required: true, content: {application/json: {schema: {type: object, required: [tokens], properties: {model: {type: string}, tokens: {$ref: "#/components/schemas/TokenIds"}, decode_special_tokens: {type: boolean}}}}}}
      responses:
        "200": {description: The text., content: {application/json: {schema: {type: object, properties: {text: {type: string}}}}}}
        default: *error

  /v1/requests:
    get:
      tags: [History]
      summary: List the requests that have ended, newest first
      parameters:
        - {name: id, in: query, schema: {type: string}}
        - &key {name: key, in: query, description: A key's name., schema: {type: string}}
        - &model {name: model, in: query, schema: {type: string}}
        - &outcome {name: outcome, in: query, description: "`failed` is every outcome but ok and cancelled.", schema: {anyOf: [{$ref: "#/components/schemas/Outcome"}, {const: failed}]}}
        - &since {name: since, in: query, schema: {$ref: "#/components/schemas/Time"}}
        - &until {name: until, in: query, schema: {$ref: "#/components/schemas/Time"}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
        - {name: after, in: query, description: The last_id of the page before., schema: {type: string}}
      responses:
        "200": {description: A page., content: {application/json: {schema: {$ref: "#/components/schemas/Records"}}}}
        default: *error
  /v1/requests/live:
    get:
      tags: [History]
      summary: List the requests in flight
      responses:
        "200": {description: The requests with their figures so far., content: {application/json: {schema: {$ref: "#/components/schemas/Records"}}}}
        default: *error
  /v1/requests/{id}:
    parameters: *byID
    get:
      tags: [History]
      summary: Read a request's record
      responses:
        "200": {description: The record., content: {application/json: {schema: {$ref: "#/components/schemas/Record"}}}}
        default: *error
  /v1/requests/{id}/cancel:
    parameters: *byID
    post:
      tags: [History]
      summary: Cancel a request in flight, as its own key or an admin
      responses:
        "200": {description: It is being ended., content: {application/json: {schema: {type: object, required: [id, cancelled], properties: {id: {type: string}, cancelled: {const: true}}}}}}
        default: *error
  /v1/stats:
    get:
      tags: [History]
      summary: Sum up the history
      parameters: [*key, *model, *outcome, *since, *until, {name: step, in: query, description: The seconds in each group of the series., schema: {type: integer, minimum: 1}}]
      responses:
        "200": {description: Totals and percentiles., content: {application/json: {schema: {$ref: "#/components/schemas/Stats"}}}}
        default: *error

  /admin/models:
    get:
      tags: [Admin]
      summary: List the models and their memory
      responses:
        "200": {description: The budgets and the models., content: {application/json: {schema: {$ref: "#/components/schemas/Pool"}}}}
        default: *error
  /admin/models/load:
    post:
      tags: [Admin]
      summary: Load a model, and wait for it
      requestBody: &named {required: true, content: {application/json: {schema: {type: object, required: [model], properties: {model: {type: string}}}}}}
      responses: &entry
        "200": {description: The model's entry., content: {application/json: {schema: {$ref: "#/components/schemas/PoolModel"}}}}
        default: *error
  /admin/models/unload:
    post:
      tags: [Admin]
      summary: Unload a model once its requests have ended
      requestBody: *named
      responses: *entry
  /admin/reload:
    post:
      tags: [Admin]
      summary: Read the config file again, as SIGHUP does
      responses:
        "200":
          description: The config is in force, and every changed model has passed its checks.
          content: {application/json: {schema: {type: object, required: [status], properties: {status: {const: reloaded}}}}}
        default: *error

  /:
    get:
      tags: [Server]
      summary: The dashboard
      security: []
      responses: {"200": {description: A page., content: {text/html: {}}}}
    head:
      tags: [Ollama]
      summary: The heartbeat of the ollama command
      security: []
      responses: {"200": {description: The server is running.}}
  /dashboard/{file}:
    get:
      tags: [Server]
      summary: A script, style sheet or image of the dashboard
      security: []
      parameters: [{name: file, in: path, required: true, schema: {type: string}}]
      responses: {"200": {description: The file.}, default: *error}
  /openapi.json:
    get:
      tags: [Server]
      summary: This description
      security: []
      responses: {"200": {description: OpenAPI 3.1., content: {application/json: {schema: {type: object}}}}}
  /metrics:
    get:
      tags: [Server]
      summary: Metrics of the key's models
      responses: {"200": {description: Prometheus's text format., content: {text/plain: {}}}, default: *error}
  /health:
    get:
      tags: [Server]
      summary: Whether the preloaded models have been ready
      security: []
      responses:
        "200": {description: They have., content: {application/json: {schema: {$ref: "#/components/schemas/Health"}}}}
        "503": {description: Not yet., content: {application/json: {schema: {$ref: "#/components/schemas/Health"}}}}
    head:
      tags: [Server]
      summary: The same, as a status alone
      security: []
      responses: {"200": {description: They have.}, "503": {description: Not yet.}}

  # Other spellings.
  /chat/completions: {$ref: "#/paths/~1v1~1chat~1completions"}
  /completions: {$ref: "#/paths/~1v1~1completions"}
  /responses: {$ref: "#/paths/~1v1~1responses"}
  /responses/{id}: {$ref: "#/paths/~1v1~1responses~1%7Bid%7D"}
  /embeddings: {$ref: "#/paths/~1v1~1embeddings"}
  /rerank: {$ref: "#/paths/~1v1~1rerank"}
  /v1/reranking: {$ref: "#/paths/~1v1~1rerank"}
  /models: {$ref: "#/paths/~1v1~1models"}
  /models/{id}: {$ref: "#/paths/~1v1~1models~1%7Bid%7D"}
  /v1/model/list: {$ref: "#/paths/~1v1~1models"}
  /v1/health: {$ref: "#/paths/~1health"}

components:
  securitySchemes:
    bearer: {type: http, scheme: bearer}
    apiKey: {type: apiKey, in: header, name: x-api-key}

  responses:
    Error:
      description: >-
        400: malformed, unsupported or too long for the context. 401: no valid key. 403: not allowed.
        404: no such model or record for this key. 413, 415: the body is too large, or compressed.
        429: past one of the key's limits. 500: the engine failed. 503: a full queue, or a model that cannot be loaded now.
      headers: &retry {Retry-After: {description: "Seconds to wait, with 429 and 503.", schema: {type: integer}}, retry-after-ms: {description: The same in milliseconds., schema: {type: integer}}}
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    AnthropicError:
      description: As on the other routes, but a full queue is 529.
      headers: *retry
      content: {application/json: {schema: {$ref: "#/components/schemas/AnthropicError"}}}
    OllamaError:
      description: As on the other routes.
      headers: *retry
      content: {application/json: {schema: {$ref: "#/components/schemas/OllamaError"}}}

  schemas:
    # Requests.
    GenerationRequest:
      description: The keys of every route that generates. An engine may take more, as `tacho plugin list` shows.
      type: object
      properties:
        model: {type: string, description: "A name or alias. Default: default_model."}
        stream: {type: boolean}
        max_tokens: {type: integer, minimum: -1, description: "-1 is no limit. Also max_completion_tokens, max_output_tokens or n_predict."}
        stop: {type: [string, array], items: {type: [string, integer]}, description: Strings or token ids. Also stop_sequences.}
        stop_token_ids: {type: array, items: {type: integer}}
        temperature: {type: number, minimum: 0, maximum: 100}
        top_k: {type: integer, minimum: -1}
        top_p: {type: number, minimum: 0, maximum: 1}
        min_p: {type: number, minimum: 0, maximum: 1}
        repeat_penalty: {type: number, minimum: 0.01, maximum: 100}
        presence_penalty: {type: number, minimum: -2, maximum: 2}
        frequency_penalty: {type: number, minimum: -2, maximum: 2}
        logit_bias: {type: [object, array], description: "Biases by token id or text, or pairs of the two."}
        banned_tokens: {type: [array, string], items: {type: integer}, description: Also custom_token_bans.}
        banned_strings: {type: [array, string], items: {type: string}, description: Texts that the reply never holds.}
        truncate_prompt_tokens: &truncate {type: integer, minimum: -1, description: "Cuts a longer input to this many tokens; -1 is as many as fit."}
        add_generation_prompt: {type: boolean}
        seed: {type: integer}
        ignore_eos: {type: boolean, description: Also ban_eos_token.}
        service_tier: &tier {type: string, description: "`flex` lowers the request's priority to low, and `default` or `standard_only` to normal."}
        priority: &priority {type: integer, description: "Above 0, lowers the request's priority to low."}
        explain: {type: boolean, description: Adds `explain` to the reply.}
        cache_prompt: {type: boolean, description: False computes the whole prompt.}
        cache_salt: {type: string, description: Only requests with the same key and salt share cached prefixes.}
        prediction: {type: object, properties: {content: {$ref: "#/components/schemas/Content"}}, description: Text that the reply is likely to repeat.}
        lora: {type: array, items: {$ref: "#/components/schemas/Adapter"}}
        json_schema: {type: [object, string], description: A schema that the reply must meet.}
        regex_pattern: {type: string, description: An expression that the reply must match.}
        structured_outputs: {type: object, description: "vLLM's json, json_object, regex, choice or grammar."}
        grammar: {type: string, description: GBNF that the reply must follow.}
        thinking_budget_tokens: {type: integer, minimum: -1}
    ChoicesRequest:
      description: The keys of chat and text completions.
      allOf: [{$ref: "#/components/schemas/GenerationRequest"}]
      properties:
        "n": {type: integer, minimum: 1, maximum: 128}
        timings_per_token: {type: boolean, description: Adds `timings` to each chunk.}
        return_progress: {type: boolean, description: Streams `prompt_progress` during the prefill.}
    ChatRequest:
      allOf: [{$ref: "#/components/schemas/ChoicesRequest"}]
      required: [messages]
      properties:
        messages: {type: array, minItems: 1, items: {$ref: "#/components/schemas/ChatMessage"}}
        tools: {type: array, items: {type: object}}
        tool_choice: {type: [string, object]}
        parallel_tool_calls: {type: boolean}
        response_format: &format {type: object, properties: {type: {enum: [text, json_object, json_schema]}, json_schema: {type: object}}}
        reasoning_effort: &effort {type: string, description: "Such as low or high. none turns thinking off."}
        logprobs: {type: boolean}
        top_logprobs: &top {type: integer, minimum: 0, maximum: 100}
        continue_final_message: {type: boolean}
        chat_template_kwargs: {type: object}
        stream_options: &streamOptions {type: object, properties: {include_usage: {type: boolean}}}
    TextRequest:
      allOf: [{$ref: "#/components/schemas/ChoicesRequest"}]
      required: [prompt]
      properties:
        prompt: {$ref: "#/components/schemas/Prompts"}
        suffix: {type: string, description: The text that follows the reply. The model needs fill-in-the-middle tokens.}
        echo: {type: boolean, description: "Begins the text with the prompt, which `logprobs` then scores too."}
        logprobs: *top
        response_format: *format
        stream_options: *streamOptions
    LlamaRequest:
      allOf: [{$ref: "#/components/schemas/ChoicesRequest"}]
      required: [prompt]
      properties:
        prompt: {$ref: "#/components/schemas/Prompts"}
        n_probs: *top
        return_tokens: {type: boolean}
        response_fields: &fields {type: array, maxItems: 64, items: {type: string}, description: "Paths such as `timings/prompt_n`, which are then the reply's only keys."}
    InfillRequest:
      allOf: [{$ref: "#/components/schemas/ChoicesRequest"}]
      required: [input_prefix, input_suffix]
      properties:
        input_prefix: {type: string, description: The file before the cursor's line.}
        prompt: {type: string, description: That line up to the cursor.}
        input_suffix: {type: string, description: The file after the cursor.}
        input_extra: {type: array, items: {type: object, required: [text], properties: {filename: {type: string}, text: {type: string}}}}
        n_indent: {type: integer, minimum: 0, description: Ends the reply at a line that is indented less.}
        t_max_predict_ms: {type: number, description: Ends the reply at the first line break after this time.}
        t_max_prompt_ms: {type: number, description: "Above 0, the prefix may keep an earlier request's start, and so its cache."}
        n_probs: *top
        response_fields: *fields
    ResponseRequest:
      allOf: [{$ref: "#/components/schemas/GenerationRequest"}]
      required: [input]
      properties:
        input: {$ref: "#/components/schemas/Content"}
        instructions: {type: string}
        store: {type: boolean, default: true}
        previous_response_id: {type: string, description: A stored response to continue.}
        tools: {type: array, items: {type: object}}
        tool_choice: {type: [string, object]}
        parallel_tool_calls: {type: boolean}
        text: {type: object, properties: {format: {type: object}}}
        reasoning: {type: object, properties: {effort: *effort, max_tokens: {type: integer}}}
        include: {type: array, items: {type: string}}
        top_logprobs: *top
        metadata: {type: object, description: At most 128 KiB of JSON.}
    MessageRequest:
      allOf: [{$ref: "#/components/schemas/GenerationRequest"}]
      required: [messages]
      properties:
        messages: {type: array, minItems: 1, items: {type: object, required: [role, content], properties: {role: {type: string}, content: {$ref: "#/components/schemas/Content"}}}}
        system: {$ref: "#/components/schemas/Content"}
        tools: {type: array, items: {type: object}}
        tool_choice: {type: object}
        thinking: {type: object, properties: {type: {type: string}, budget_tokens: {type: integer}}}
        output_config: {type: object, properties: {effort: *effort, format: {type: object}}}
    EmbeddingsRequest:
      type: object
      required: [input]
      properties: {model: {type: string}, input: {$ref: "#/components/schemas/Prompts"}, dimensions: {type: integer, minimum: 1}, encoding_format: {enum: [float, base64]}, truncate_prompt_tokens: *truncate, service_tier: *tier, priority: *priority}
    RerankRequest:
      type: object
      required: [query, documents]
      properties:
        model: {type: string}
        query: {type: string}
        documents: {type: array, items: {type: [string, object], properties: {text: {type: string}}}}
        top_n: {type: integer, minimum: 1}
        truncate_prompt_tokens: *truncate
        return_documents: {type: boolean}
        service_tier: *tier
        priority: *priority
    TokenizeRequest:
      type: object
      properties: {model: {type: string}, content: {type: string}, add_special: {type: boolean}, parse_special: {type: boolean}, with_pieces: {type: boolean}}
    EncodeRequest:
      type: object
      required: [text]
      properties: {model: {type: string}, text: {$ref: "#/components/schemas/Content"}, add_bos_token: {type: boolean}, encode_special_tokens: {type: boolean}}

    # Parts of both requests and replies.
    Content: {type: [string, array], items: {type: object}, description: "Text, or the API's own parts or items."}
    TokenIds: {type: array, items: {type: integer}}
    Prompts: {anyOf: [{type: string}, {$ref: "#/components/schemas/TokenIds"}, {type: array, items: {anyOf: [{type: string}, {$ref: "#/components/schemas/TokenIds"}]}}]}
    Adapter: {type: object, properties: {id: {type: integer}, name: {type: string}, path: {type: string}, scale: {type: number}}}
    ChatMessage:
      type: object
      properties:
        role: {enum: [system, developer, user, assistant, tool]}
        content: {anyOf: [{$ref: "#/components/schemas/Content"}, {type: "null"}]}
        name: {type: string}
        reasoning_content: {type: string}
        tool_call_id: {type: string}
        tool_calls:
          type: array
          items: {type: object, properties: {index: {type: integer}, id: {type: string}, type: {type: string}, function: {type: object, properties: {name: {type: string}, arguments: {type: string}}}}}

    # What a request cost.
    Timings:
      description: The three durations follow one another. A stream has this once, at its end.
      type: object
      required: [prompt_n, predicted_n]
      properties:
        cache_n: {type: integer, description: Prompt tokens reused from the cache.}
        prompt_n: {type: integer, description: "Prompt tokens computed, recomputed_n included."}
        recomputed_n: {type: integer, description: "Tokens computed again, for a further choice or after a preemption. Absent if 0."}
        predicted_n: {type: integer, description: "Tokens sampled, the end token included."}
        queue_ms: {type: number, description: "From arrival until the engine starts computing, any load included."}
        prompt_ms: {type: number, description: From there until the first token.}
        predicted_ms: {type: number, description: From the first token to the last.}
        prompt_per_second: {type: number}
        prompt_per_token_ms: {type: number}
        predicted_per_second: {type: number, description: From predicted_n - 1 and predicted_ms.}
        predicted_per_token_ms: {type: number}
        draft_n: {type: integer, description: Draft tokens checked.}
        draft_n_accepted: {type: integer}
        source: {const: proxy, description: The durations were taken from outside an upstream.}
    Explain:
      description: Where the time went, why the prompt was computed, and what drafts did. What is unknown is absent.
      type: object
      required: [load_ms]
      properties:
        summary: {type: string, description: The largest cause and its remedy.}
        cause: {enum: [first_seen, extended, changed, evicted, reloaded, rerendered]}
        first_difference: {type: string, description: Where the request parts from the closest earlier one.}
        dropped_messages: {type: integer, description: How many old messages /api/chat left out to fit the context.}
        tier: {enum: [live, ram, disk], description: Where the cached tokens were.}
        lost_tokens: {type: integer, description: An estimate of what a hit would have saved.}
        lost_ms: {type: number}
        prepare_ms: {type: number, description: "The part of queue_ms spent on the body, the template, the tokenizer, the grammar and the way to the engine."}
        swap_ms: {type: number, description: The part of queue_ms spent waiting for another model to make room.}
        load_ms: {type: number, description: The part of queue_ms spent loading the model.}
        busy_ms: {type: number, description: The part of queue_ms spent waiting for a slot or for KV space.}
        prefix_ms: {type: number, description: The part of queue_ms spent waiting for another request to compute a common prefix.}
        restore_ms: {type: number, description: The part of queue_ms spent bringing a prefix back.}
        prompt_wait_ms: {type: number, description: The part of prompt_ms that went to other requests.}
        batch_size: {type: number, description: The mean number of requests in a decoding step.}
        others_prefill_ms: {type: number, description: The part of predicted_ms that went to other requests' prompts.}
        preempted_ms: {type: number, description: The part of predicted_ms spent paused.}
        bandwidth: {type: number, description: "The device's memory bandwidth as measured, in bytes a second."}
        bandwidth_share: {type: number, description: The part of it that decoding reached.}
        draft_accepted_from:
          description: draft_n_accepted by source, as far as the engine knows. A source that gave none is absent.
          type: object
          properties: {ngram: {type: integer}, history: {type: integer}, prediction: {type: integer}, grammar: {type: integer}, model: {type: integer}, mtp: {type: integer}}
        draft_saved_ms: {type: number, description: An estimate of how much longer predicted_ms would have been without drafts. Negative if they cost time.}
    Progress: {type: object, properties: {total: {type: integer}, cache: {type: integer}, processed: {type: integer}, time_ms: {type: number}}}
    Usage:
      type: object
      required: [prompt_tokens, total_tokens]
      properties:
        prompt_tokens: {type: integer, description: "The whole prompt, cached or not."}
        completion_tokens: {type: integer}
        total_tokens: {type: integer}
        prompt_tokens_details: {type: object, properties: {cached_tokens: {type: integer}}}
        completion_tokens_details:
          type: object
          properties: {reasoning_tokens: {type: integer}, accepted_prediction_tokens: {type: integer}, rejected_prediction_tokens: {type: integer}}
        prompt_time: &seconds {type: number, description: Seconds.}
        completion_time: *seconds
        total_time: &total {type: number, description: Seconds from arrival to the end.}
        prompt_tokens_per_sec: {type: number}
        completion_tokens_per_sec: {type: number}
        draft_tokens: {type: integer}
        draft_tokens_accepted: {type: integer}
    ResponseUsage:
      type: [object, "null"]
      required: [input_tokens, output_tokens, total_tokens]
      properties:
        input_tokens: {type: integer, description: "The whole prompt, cached or not."}
        output_tokens: {type: integer}
        total_tokens: {type: integer}
        input_tokens_details: {type: object, properties: {cached_tokens: {type: integer}, cache_write_tokens: {type: integer}}}
        output_tokens_details: {type: object, properties: {reasoning_tokens: {type: integer}}}
        prompt_time: *seconds
        completion_time: *seconds
        total_time: *total
        prompt_tokens_per_sec: {type: number}
        completion_tokens_per_sec: {type: number}
        draft_tokens: {type: integer}
        draft_tokens_accepted: {type: integer}
    MessageUsage:
      type: object
      required: [input_tokens, output_tokens]
      properties:
        input_tokens: {type: integer, description: The prompt without the cache.}
        cache_read_input_tokens: {type: integer}
        cache_creation_input_tokens: {type: integer}
        output_tokens: {type: integer}
        output_tokens_details: {type: object, properties: {thinking_tokens: {type: integer}}}
        service_tier: {enum: [batch, standard, priority], description: "The priority used, if the request named a tier."}

    # Replies.
    Completion:
      description: A chat or text completion, or a chunk of one.
      type: object
      required: [id, object, created, model, choices]
      properties:
        id: {type: string}
        object: {enum: [chat.completion, chat.completion.chunk, text_completion]}
        service_tier: &tierUsed {enum: [flex, default, priority], description: "The priority used, if the request named a tier."}
        created: {type: integer}
        model: {type: string}
        choices:
          type: array
          items:
            type: object
            required: [index, finish_reason]
            properties:
              index: {type: integer}
              message: {$ref: "#/components/schemas/ChatMessage"}
              delta: {$ref: "#/components/schemas/ChatMessage"}
              text: {type: string}
              logprobs: {type: [object, "null"]}
              finish_reason: {enum: [stop, length, tool_calls, null]}
              stop_reason: {type: string, description: The stop string that matched.}
        usage: {$ref: "#/components/schemas/Usage"}
        timings: {$ref: "#/components/schemas/Timings"}
        explain: {$ref: "#/components/schemas/Explain"}
        prompt_progress: {$ref: "#/components/schemas/Progress"}
    Response:
      type: object
      required: [id, object, status, output]
      properties:
        id: {type: string}
        object: {const: response}
        created_at: {type: integer}
        model: {type: string}
        status: {enum: [in_progress, completed, incomplete, failed]}
        output: {type: array, items: {type: object}, description: "Messages, reasoning and calls, which can be sent back as input."}
        usage: {$ref: "#/components/schemas/ResponseUsage"}
        timings: {$ref: "#/components/schemas/Timings"}
        explain: {$ref: "#/components/schemas/Explain"}
        error: {type: [object, "null"]}
        incomplete_details: {type: [object, "null"]}
        store: {type: boolean}
        service_tier: *tierUsed
        previous_response_id: {type: [string, "null"]}
      additionalProperties: {description: The request's settings.}
    ResponseEvent:
      type: object
      required: [type, sequence_number]
      properties: {type: {type: string}, sequence_number: {type: integer}, response: {$ref: "#/components/schemas/Response"}, timings: {$ref: "#/components/schemas/Timings"}, explain: {$ref: "#/components/schemas/Explain"}}
      additionalProperties: {description: The keys of that type of event.}
    Deleted: {type: object, properties: {id: {type: string}, object: {type: string}, deleted: {type: boolean}}}
    Message:
      type: object
      required: [id, type, role, content, stop_reason, usage]
      properties:
        id: {type: string}
        type: {const: message}
        role: {const: assistant}
        model: {type: string}
        content: {type: array, items: {type: object}}
        stop_reason: {enum: [end_turn, max_tokens, stop_sequence, tool_use, model_context_window_exceeded, null]}
        stop_sequence: {type: [string, "null"]}
        usage: {$ref: "#/components/schemas/MessageUsage"}
        timings: {$ref: "#/components/schemas/Timings"}
        explain: {$ref: "#/components/schemas/Explain"}
    MessageEvent:
      type: object
      required: [type]
      properties:
        type: {enum: [message_start, content_block_start, content_block_delta, content_block_stop, message_delta, message_stop, ping, error]}
        message: {$ref: "#/components/schemas/Message"}
        index: {type: integer}
        content_block: {type: object}
        delta: {type: object}
        error: {type: object}
        usage: {$ref: "#/components/schemas/MessageUsage"}
        timings: {$ref: "#/components/schemas/Timings"}
        explain: {$ref: "#/components/schemas/Explain"}
    LlamaCompletion:
      type: object
      required: [index, content, stop]
      properties:
        index: {type: integer}
        content: {type: string}
        tokens: {$ref: "#/components/schemas/TokenIds"}
        completion_probabilities: {type: array, items: {type: object}}
        stop: {type: boolean}
        stop_type: {enum: [eos, word, limit]}
        stopping_word: {type: string}
        model: {type: string}
        truncated: {type: boolean, description: An infill's text was cut to fit the context.}
        generation_settings: {type: object, properties: {n_predict: {type: integer}, stop: {type: array, items: {type: string}}}}
        has_new_line: {type: boolean}
        tokens_evaluated: {type: integer, description: The whole prompt.}
        tokens_predicted: {type: integer}
        tokens_cached: {type: integer, description: What the sequence holds afterwards. The hit is timings.cache_n.}
        timings: {$ref: "#/components/schemas/Timings"}
        explain: {$ref: "#/components/schemas/Explain"}
        prompt_progress: {$ref: "#/components/schemas/Progress"}
    Embeddings:
      type: object
      required: [data]
      properties:
        object: {const: list}
        model: {type: string}
        data: {type: array, items: {type: object, properties: {object: {type: string}, index: {type: integer}, embedding: {type: [array, string], items: {type: number}}}}}
        usage: {$ref: "#/components/schemas/Usage"}
        timings: {$ref: "#/components/schemas/Timings"}
    Ranking:
      type: object
      required: [results]
      properties:
        id: {type: string}
        object: {const: list}
        model: {type: string}
        results: {type: array, items: {type: object, properties: {index: {type: integer}, relevance_score: {type: number}, document: {type: object}}}}
        usage: {$ref: "#/components/schemas/Usage"}
        timings: {$ref: "#/components/schemas/Timings"}
    Tokens:
      type: object
      required: [tokens]
      properties:
        tokens: {type: array, items: {type: [integer, object], properties: {id: {type: integer}, piece: {type: [string, array], items: {type: integer}}}}}
        length: {type: integer}
    Status: {enum: [loaded, loading, unloaded]}
    Model:
      type: object
      required: [id, status]
      properties:
        id: {type: string}
        aliases: {type: array, items: {type: string}}
        parent: {type: string, description: "The model of which this entry is a preset or an alias."}
        engine: {type: string}
        status: {$ref: "#/components/schemas/Status"}
        context_length: {type: integer}
        error: {type: string, description: Why a model in models_dir cannot be served. Only an admin gets the details.}
        abilities:
          type: object
          properties:
            tools: {type: boolean, description: "The chat template has a place for tools, and their calls are read."}
            taught_tools: {type: boolean, description: "It has none, so Tacho describes the tools and a format in the prompt."}
            reasoning: {type: boolean, description: The model's reasoning is told apart from its answer.}
            infill: {type: boolean, description: "The model has fill-in-the-middle tokens, or its engine passes a suffix on to an upstream."}
          additionalProperties: {type: boolean}
      additionalProperties: {description: The same facts under the names that each API's clients read.}
    Models: {type: object, required: [data], properties: {object: {const: list}, data: {type: array, items: {$ref: "#/components/schemas/Model"}}, has_more: {type: boolean}}}
    Props:
      type: object
      properties:
        default_generation_settings: {type: object, properties: {n_ctx: {type: [integer, "null"]}}}
        total_slots: {type: [integer, "null"]}
        model_alias: {type: string}
        chat_template_caps: {type: object, additionalProperties: {type: boolean}}
        model_path: {type: string}
        chat_template: {type: string}
        bos_token: {type: string}
        eos_token: {type: string}
        modalities: {type: object, additionalProperties: {type: boolean}}
        build_info: {type: string}
    Health: {type: object, required: [status], properties: {status: {enum: [ok, loading, error]}}}

    # The history and the pool.
    Time: {type: number, description: Unix seconds.}
    Outcome: {enum: [ok, cancelled, rate_limited, invalid, context_length, unsupported, overloaded, unavailable, crashed, internal]}
    Record:
      description: A request. One in flight has a phase in place of an outcome.
      type: object
      required: [id, created, api, load_ms, duration_ms]
      properties:
        id: {type: string}
        created: {$ref: "#/components/schemas/Time"}
        api: {type: string, description: The route.}
        key: {type: string}
        model: {type: string}
        outcome: {$ref: "#/components/schemas/Outcome"}
        phase: {enum: [swap, load, queue, prefill, decode]}
        priority: {enum: [low, high], description: Absent if it is normal.}
        error: {type: string, description: "Why it failed, with none of the request's text."}
        processed_tokens: {type: integer, description: "Prompt tokens done so far, the cached ones included."}
        prompt_tokens: {type: integer}
        cached_tokens: {type: integer}
        completion_tokens: {type: integer}
        reasoning_tokens: {type: integer}
        swap_ms: {type: number}
        load_ms: {type: number}
        ttft_ms: {type: number, description: From arrival until the first token.}
        duration_ms: {type: number}
        timings: {$ref: "#/components/schemas/Timings"}
        explain: {$ref: "#/components/schemas/Explain"}
    Records:
      type: object
      required: [data]
      properties: {object: {const: list}, data: {type: array, items: {$ref: "#/components/schemas/Record"}}, has_more: {type: boolean}, last_id: {type: [string, "null"]}}
    Percentiles: {type: object, properties: {p50: {type: number}, p90: {type: number}, p99: {type: number}}}
    Group:
      type: object
      required: [requests]
      properties:
        model: {type: string}
        key: {type: string}
        start: {$ref: "#/components/schemas/Time"}
        requests: {type: integer}
        outcomes: {type: object, propertyNames: {$ref: "#/components/schemas/Outcome"}, additionalProperties: {type: integer}}
        prompt_tokens: {type: integer}
        cached_tokens: {type: integer}
        cache_known_tokens: {type: integer, description: The prompt tokens of the requests whose cached count is known.}
        completion_tokens: {type: integer}
        draft_tokens: {type: integer}
        draft_accepted_tokens: {type: integer}
        ttft_ms: {$ref: "#/components/schemas/Percentiles"}
        duration_ms: {$ref: "#/components/schemas/Percentiles"}
        predicted_per_second: {$ref: "#/components/schemas/Percentiles"}
    Stats:
      type: object
      required: [total, models, keys]
      properties: {total: {$ref: "#/components/schemas/Group"}, models: &groups {type: array, items: {$ref: "#/components/schemas/Group"}}, keys: *groups, series: *groups}
    Bytes: {type: integer, description: Bytes.}
    Budget: {type: object, properties: {budget: {$ref: "#/components/schemas/Bytes"}, used: {$ref: "#/components/schemas/Bytes"}}}
    PoolModel:
      type: object
      required: [id, status, pinned, requests]
      properties:
        id: {type: string}
        engine: {type: string}
        status: {$ref: "#/components/schemas/Status"}
        pinned: {type: boolean}
        ram: {$ref: "#/components/schemas/Bytes"}
        vram: {$ref: "#/components/schemas/Bytes"}
        requests: {type: integer, description: Those in flight.}
        last_used: {$ref: "#/components/schemas/Time"}
        expires: {$ref: "#/components/schemas/Time", description: When a loaded model is unloaded if no other request comes. Absent if it has no ttl.}
        error: {type: string, description: Why the last load failed.}
    Pool:
      type: object
      required: [memory, data]
      properties:
        object: {const: list}
        memory: {type: object, properties: {ram: {$ref: "#/components/schemas/Budget"}, vram: {$ref: "#/components/schemas/Budget"}}}
        data: {type: array, items: {$ref: "#/components/schemas/PoolModel"}}

    # Ollama's API. Its durations are in nanoseconds.
    OllamaRequest:
      allOf: [{$ref: "#/components/schemas/GenerationRequest"}]
      properties:
        stream: {type: boolean, default: true}
        options: {type: object, description: "num_predict, and any sampler or other key of every route. Those of a load, such as num_ctx, are ignored."}
        format: {type: [string, object], description: "`json`, or a schema."}
        think: {type: [boolean, string], description: "Also a level, such as low or high."}
        keep_alive: &keepAlive {type: [number, string], description: "Seconds, or a duration such as 10m. 0 unloads, and a negative one has no end. Only an admin's counts."}
        logprobs: {type: boolean}
        top_logprobs: *top
    OllamaChatRequest:
      allOf: [{$ref: "#/components/schemas/OllamaRequest"}]
      properties:
        messages: {type: array, items: {type: object, required: [role]}, description: "Each has role and content, and may have images, thinking, tool_calls, tool_name and tool_call_id."}
        truncate: {type: boolean, default: true, description: Leaves out the oldest turns of a chat that is too long.}
        tools: {type: array, items: {type: object}}
    OllamaGenerateRequest:
      allOf: [{$ref: "#/components/schemas/OllamaRequest"}]
      properties:
        prompt: {type: string}
        suffix: {type: string, description: The text after the gap to fill.}
        system: {type: string}
        images: {type: array, items: {type: string, description: Base64.}}
        raw: {type: boolean, description: The prompt goes through no template.}
        template: {type: string, description: "A Go template of .System, .Prompt, .Suffix, .Response and if."}
        context: {$ref: "#/components/schemas/TokenIds"}
    OllamaEmbedRequest:
      type: object
      properties:
        model: {type: string}
        input: {type: [string, array], items: {type: string}, description: For /api/embed.}
        prompt: {type: string, description: For /api/embeddings.}
        truncate: {type: boolean, default: true}
        dimensions: {type: integer, minimum: 0}
        keep_alive: *keepAlive
    OllamaNameRequest: {type: object, properties: {model: {type: string, description: Also name.}, stream: {type: boolean, default: true, description: For /api/pull.}}}
    OllamaLogprob:
      type: object
      required: [token, logprob]
      properties: {token: {type: string}, logprob: {type: number}, bytes: {type: array, items: {type: integer}}, top_logprobs: {type: array, items: {$ref: "#/components/schemas/OllamaLogprob"}}}
    OllamaReply:
      type: object
      required: [model, created_at, done]
      properties:
        model: {type: string}
        created_at: &date {type: string, format: date-time}
        message: {type: object, required: [role, content], properties: {role: {const: assistant}, content: {type: string}, thinking: {type: string}, tool_calls: {type: array, items: {type: object}}}}
        response: {type: string}
        thinking: {type: string}
        done: {type: boolean}
        done_reason: {enum: [stop, length, load, unload]}
        context: {$ref: "#/components/schemas/TokenIds"}
        logprobs: {type: array, items: {$ref: "#/components/schemas/OllamaLogprob"}}
        total_duration: {type: integer}
        load_duration: {type: integer, description: The wait for room and for the model's load.}
        prompt_eval_count: {type: integer, description: "The whole prompt, cached tokens included."}
        prompt_eval_cached_count: {type: integer}
        dropped_messages: {type: integer, description: How many old messages were left out to fit the context.}
        prompt_eval_duration: {type: integer}
        eval_count: {type: integer}
        eval_duration: {type: integer}
        timings: {$ref: "#/components/schemas/Timings"}
        explain: {$ref: "#/components/schemas/Explain"}
    OllamaEmbeddings:
      type: object
      required: [model, embeddings]
      properties:
        model: {type: string}
        embeddings: {type: array, items: {type: array, items: {type: number}}}
        total_duration: {type: integer}
        load_duration: {type: integer}
        prompt_eval_count: {type: integer}
        timings: {$ref: "#/components/schemas/Timings"}
    OllamaEmbedding: {type: object, required: [embedding], properties: {embedding: {type: array, items: {type: number}}, timings: {$ref: "#/components/schemas/Timings"}}}
    OllamaCapabilities: {type: array, items: {enum: [completion, embedding, tools, insert, vision, thinking]}}
    OllamaDetails:
      description: A string that is not known is empty.
      type: object
      properties:
        parent_model: {const: ""}
        format: {type: string}
        family: {type: string}
        families: {type: array, items: {type: string}}
        parameter_size: {type: string}
        quantization_level: {type: string}
        context_length: {type: integer}
        embedding_length: {type: integer}
    OllamaModels:
      type: object
      required: [models]
      properties:
        models:
          type: array
          items:
            type: object
            required: [name, model, size, digest, details]
            properties:
              name: {type: string}
              model: {type: string}
              size: {type: integer, description: "The bytes of the weights or, in /api/ps, of RAM and VRAM. 0 is unknown."}
              digest: {type: string, description: "An id of the model, and no hash of its weights."}
              details: {$ref: "#/components/schemas/OllamaDetails"}
              modified_at: *date
              capabilities: {$ref: "#/components/schemas/OllamaCapabilities"}
              expires_at: *date
              size_vram: {type: integer}
              context_length: {type: integer}
    OllamaCard:
      type: object
      required: [details, model_info, capabilities, modified_at]
      properties:
        parameters: {type: string, description: "The context and the defaults, one a line."}
        template: {type: string, description: Jinja.}
        system: {type: string}
        details: {$ref: "#/components/schemas/OllamaDetails"}
        model_info: {type: object}
        capabilities: {$ref: "#/components/schemas/OllamaCapabilities"}
        modified_at: *date
    OllamaProgress: {type: object, required: [status], properties: {status: {type: string}, digest: {type: string}, total: {type: integer}, completed: {type: integer}, note: {type: string}}}
    OllamaVersion: {type: object, required: [version], properties: {version: {type: string}, server: {const: tacho}}}
    OllamaError: {type: object, required: [error], properties: {error: {type: string}}}

    # Errors.
    Error:
      type: object
      required: [error]
      properties:
        error:
          type: object
          required: [message, type]
          properties:
            message: {type: string}
            type: {enum: [invalid_request_error, authentication_error, permission_error, not_found_error, rate_limit_error, server_error]}
            param: {type: [string, "null"], description: The request key at fault.}
            code:
              type: [string, "null"]
              examples: [context_length_exceeded, unsupported_parameter, invalid_api_key, model_not_found, model_unavailable, server_is_overloaded, engine_crashed, rate_limit_exceeded, request_cancelled]
            n_prompt_tokens: {type: integer}
            n_ctx: {type: integer}
    AnthropicError:
      type: object
      required: [type, error]
      properties: {type: {const: error}, error: {type: object, required: [type, message], properties: {type: {type: string}, message: {type: string}, details: {type: object}}}}
