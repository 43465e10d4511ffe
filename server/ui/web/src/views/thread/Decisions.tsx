import { apiPath } from "../../api/client";
import type { AnswerPage } from "../../api/types";
import { absolute, pathName, visible } from "../../lib/format";
import { useLoad } from "../../lib/load";
import { link } from "../../lib/route";
import { offsetIn, Pager } from "../../parts/Pager";
import { Await, Empty } from "../../parts/states";
import { Answered, VerdictLine } from "../../questions/Asked";
import { verdictOn } from "../../questions/verdict";
import type { ThreadView } from "./context";

const pageSize = 25;

/** Shows who decided what, newest first. */
export function Decisions({ route, thread: { thread_id: id, head } }: ThreadView) {
  const query = { limit: pageSize, offset: offsetIn(route, pageSize) };
  const loaded = useLoad<AnswerPage>(apiPath(["fermata", "threads", id, "answers"], query), { version: head });
  return (
    <Await loaded={loaded}>
      {({ answers, total }) => (
        <div class="stack wide column">
          {total === 0 && <Empty icon="check" title="No question has been answered yet" />}
          {answers.map((decision, i) => (
            <article key={i} class="question closed" data-row tabIndex={-1}>
              <header>
                <span class="muted">A question from the step “{visible(pathName(decision.path))}”</span>
                <span class="muted">
                  {absolute(decision.time)} ·{" "}
                  <a href={link(["threads", id, "trace"], { run: decision.run_id })}>Trace</a>
                </span>
              </header>
              <div class="stack">
                <Answered question={decision.question ?? null} answer={decision.answer} />
              </div>
              <VerdictLine verdict={verdictOn(decision)} />
            </article>
          ))}
          <Pager route={route} size={pageSize} total={total} />
        </div>
      )}
    </Await>
  );
}
