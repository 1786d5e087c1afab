/** Anything that a component may be given to show. */
type Children = import("preact").ComponentChildren;
/** What a component returns. */
type View = import("preact").VNode | import("preact").VNode[];
/** The colour that a badge or a note takes. */
type Tone = "neutral" | "accent" | "good" | "warn" | "bad";
/** What the shell gives a screen: the id in its address, and the address's query. */
type ScreenProps = { id: string; query: Record<string, string | undefined> };
/** The events of one type. */
type EventOf<Type extends Api.Event["type"]> = Extract<Api.Event, { type: Type }>;
/** An event of a form's control. */
type InputOf<Element> = { currentTarget: Element };
