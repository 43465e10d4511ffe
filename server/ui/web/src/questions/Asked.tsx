import { inWords, visible } from "../lib/format";
import { isObject, type Json, member, sameJson, withMember } from "../lib/json";
import { Icon, type IconName } from "../parts/Icon";
import { Text } from "../parts/Text";
import { Facts } from "../parts/Value";
import { type Choice, choicesIn, type Request, requestsIn } from "./approval";
import { Elicited, elicitationIn } from "./ElicitationForm";
import { choiceName, type Verdict } from "./verdict";

const headlineKeys = ["question", "prompt", "title", "message"];

export function Wording({ question }: { question: Json }) {
  const elicitation = elicitationIn(question);
  if (elicitation) return <Elicited elicitation={elicitation} />;
  const members = typeof question === "string" ? { question } : question;
  if (!isObject(members)) return <Facts value={question} />;
  const key = headlineKeys.find((name) => typeof members[name] === "string");
  if (!key) return <Facts value={question} />;
  const rest = withMember(members, key, undefined);
  return (
    <>
      <div class={`headline ${String(members[key]).length > 200 ? "long" : ""}`}>
        <Text text={String(members[key])} whole />
      </div>
      {Object.keys(rest).length > 0 && <Facts value={rest} />}
    </>
  );
}

/** Names the arguments that were changed, each with what it had been. */
function replaced(before: Json, after: Json): Json {
  if (!isObject(before) || !isObject(after)) return before;
  const changed = Object.keys({ ...before, ...after }).filter((key) => !sameJson(before[key], member(after, key)));
  return Object.fromEntries(changed.map((key) => [key, member(before, key) ?? null]));
}

/** Shows a call as it is to run: with the changed arguments, once there are any. */
export function Requested({ request, choice }: { request: Request; choice?: Choice }) {
  const args = choice?.args ?? request.args;
  return (
    <>
      <h3>
        Allow <code>{visible(request.name)}</code> to go ahead?
      </h3>
      {request.description && choice?.args === undefined && <Text text={request.description} whole />}
      {!(isObject(args) && Object.keys(args).length === 0) && <Facts value={args} />}
      {choice?.args !== undefined && (
        <p class="muted">
          Before the change: {visible(inWords(replaced(request.args, args)).replace(/^\((.*)\)$/s, "$1"))}
        </p>
      )}
      {choice?.reason && <Facts value={{ reason: choice.reason }} />}
    </>
  );
}

/** Shows a question that has closed, with its answer if that is known. */
export function Answered({ question, answer }: { question: Json; answer?: Json }) {
  const requests = requestsIn(question);
  const choices = choicesIn(answer);
  if (!requests) {
    const fitsTitle = answer === undefined || inWords(answer).length <= 24;
    return (
      <>
        <Wording question={question} />
        {!fitsTitle && (
          <div class="inset">
            <Facts value={answer} />
          </div>
        )}
      </>
    );
  }
  return (
    <>
      {requests.map((request, i) => (
        <div class="stack request" key={i}>
          <Requested request={request} choice={choices?.[i]} />
          {requests.length > 1 && choices?.[i] && <strong>{choiceName(choices[i].type)}</strong>}
        </div>
      ))}
    </>
  );
}

const icons: Record<Verdict["tone"], IconName> = {
  done: "check",
  running: "clock",
  stopped: "close",
  paused: "warn",
  failed: "warn",
};

export function VerdictLine({ verdict: { tone, title, text } }: { verdict: Verdict }) {
  return (
    <output class={`verdict ${tone}`}>
      <Icon name={icons[tone]} />
      <span>
        <strong>{visible(title)}.</strong> {visible(text)}
      </span>
    </output>
  );
}
