// The stream of news from the dashboard, which is sought again for as long as the page is open.

const RETRY_MS = 1500;

const OUTAGES = {
  gone: {
    title: "Not connected",
    text: "The dashboard does not answer, so this page is out of date. It carries on if the dashboard comes back at this port.",
  },
  refused: {
    title: "The link has expired",
    text: "The dashboard was started again, with a new link. Open the link that it printed, and this page carries on too.",
  },
};

// A browser allows few connections to one server, so a hidden tab gives its own up.
export function follow(onHead, onOutage) {
  let stream, retry;
  function listen() {
    stream?.close();
    clearTimeout(retry);
    if (document.hidden) return;
    const own = (stream = new EventSource("api/stream"));
    own.onmessage = ({ data }) => onHead(JSON.parse(data));
    own.onerror = async () => {
      own.close();
      // An EventSource does not tell why it has failed.
      const answer = await fetch("icon.svg").catch(() => null);
      if (own !== stream) return;
      onOutage(answer?.status === 401 ? OUTAGES.refused : OUTAGES.gone);
      retry = setTimeout(listen, RETRY_MS);
    };
  }
  document.addEventListener("visibilitychange", listen);
  listen();
}
