// Sample data: it is made up from the city and the date. A real app would ask a weather service here.

export enum Sky {
  CLEAR = 'clear',
  CLOUDY = 'cloudy',
  RAIN = 'rain',
}

export interface Day {
  date: string;
  sky: Sky;
  lowC: number;
  highC: number;
}

export interface City {
  name: string;
  localName: string;
  usualHighC: number;
}

const CITIES: City[] = [
  { name: 'Beijing', localName: '北京', usualHighC: 18 },
  { name: 'Shanghai', localName: '上海', usualHighC: 21 },
  { name: 'Shenzhen', localName: '深圳', usualHighC: 27 },
  { name: 'London', localName: '伦敦', usualHighC: 15 },
  { name: 'Oslo', localName: '奥斯陆', usualHighC: 10 },
];
const SKIES: Sky[] = [Sky.CLEAR, Sky.CLOUDY, Sky.RAIN];
const DAY_MS = 24 * 60 * 60 * 1000;

export class WeatherService {
  listCityNames(): string[] {
    return CITIES.map((city) => city.name);
  }

  findCity(name: string): City | undefined {
    return CITIES.find((city) => city.name.toLowerCase() === name.toLowerCase() || city.localName === name);
  }

  getForecast(city: City, count: number): Day[] {
    const days: Day[] = [];
    for (let ahead = 0; ahead < count; ahead++) {
      const day = Math.floor(Date.now() / DAY_MS) + ahead;
      const swing = (day * 5 + city.usualHighC) % 7;
      days.push({
        date: new Date(day * DAY_MS).toISOString().slice(0, 10),
        sky: SKIES[swing % SKIES.length],
        lowC: city.usualHighC + swing - 11,
        highC: city.usualHighC + swing - 3,
      });
    }
    return days;
  }
}
