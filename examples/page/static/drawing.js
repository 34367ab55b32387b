// A drawing is a list of strokes: { ink, width, points: [[x, y], ...] }.

export const INKS = { indigo: "#4f46e5", teal: "#0d9488", amber: "#f59e0b", rose: "#e11d48", slate: "#334155" };

export function paint(canvas, strokes) {
  const pen = canvas.getContext("2d");
  Object.assign(pen, { fillStyle: "#fffdf8", lineCap: "round", lineJoin: "round" });
  pen.fillRect(0, 0, canvas.width, canvas.height);
  for (const { ink, width, points } of strokes) {
    Object.assign(pen, { strokeStyle: INKS[ink], lineWidth: width });
    pen.beginPath();
    pen.moveTo(points[0][0] - 0.1, points[0][1]); // a line of no length would draw no dot
    for (const point of points) pen.lineTo(...point);
    pen.stroke();
  }
}

const line = (ink, width, ...points) => ({ ink, width, points });
const curve = (ink, width, at) => line(ink, width, ...Array.from({ length: 241 }, (_, n) => at(n / 240)));
const arc = (ink, width, x, y, radius, from = 0, to = 1) =>
  curve(ink, width, (t) => {
    const angle = 2 * Math.PI * (from + t * (to - from));
    return [x + radius * Math.cos(angle), y + radius * Math.sin(angle)];
  });
const inks = Object.keys(INKS);

/** What an empty grid is filled with. */
export const SAMPLES = {
  "Sound check": [0, 1, 3].map((ink, n) =>
    curve(inks[ink], 9, (t) => [90 + 780 * t, 210 + (140 - 35 * n) * Math.sin(Math.PI * t) * Math.sin(19 * t + 1.3 * n)]),
  ),
  Budget: [
    arc("indigo", 46, 300, 210, 115, -0.25, 0.15),
    arc("teal", 46, 300, 210, 115, 0.23, 0.43),
    arc("amber", 46, 300, 210, 115, 0.51, 0.67),
    ...[250, 180, 120].map((length, n) => line(inks[n], 26, [550, 140 + 70 * n], [550 + length, 140 + 70 * n])),
  ],
  Orbits: [
    arc("amber", 50, 480, 210, 22),
    ...[0, 1, 2].flatMap((n) => [
      curve("slate", 4, (t) => [480 + (170 + 105 * n) * Math.cos(6.3 * t), 210 + (80 + 45 * n) * Math.sin(6.3 * t)]),
      line(["rose", "teal", "indigo"][n], 42, [480 + (170 + 105 * n) * Math.cos(1 + 2.3 * n), 210 + (80 + 45 * n) * Math.sin(1 + 2.3 * n)]),
    ]),
  ],
  "Sign-ups": [70, 110, 95, 165, 205, 260].map((height, n) =>
    line(n === 5 ? "rose" : "indigo", 54, [205 + 110 * n, 335], [205 + 110 * n, 335 - height]),
  ),
  Rainbow: ["rose", "amber", "teal", "indigo"].map((ink, n) => arc(ink, 32, 480, 340, 260 - 48 * n, 0.5, 1)),
  "Weekend hike": [
    arc("amber", 44, 770, 105, 21),
    line("slate", 10, [80, 300], [250, 130], [340, 220], [460, 80], [620, 270], [700, 200], [880, 300]),
    line("slate", 7, [412, 140], [440, 165], [465, 135], [490, 162], [512, 142]),
    ...[0, 1].map((n) => curve("teal", 8, (t) => [130 + 90 * n + (700 - 180 * n) * t, 340 + 34 * n + 7 * Math.sin((44 - 11 * n) * t)])),
  ],
};
