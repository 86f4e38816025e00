import { scriptManager } from '@kit.AbilityKit';
import { BusinessError } from '@kit.BasicServicesKit';
import { City, WeatherService } from '../../../src/main/ets/service/WeatherService';

const MAX_DAYS = 15;
const NOTE = 'Sample data, not a real forecast.';

function createSuccessResult(data: Record<string, Object>): scriptManager.ExecuteResult {
  return { code: 0, result: { type: 'result', status: 'success', data } };
}

function createFailureResult(errCode: string, errMsg: string, suggestion: string): scriptManager.ExecuteResult {
  return { code: -1, result: { type: 'result', status: 'failed', errCode, errMsg, suggestion } };
}

export default class WeatherSkill {
  private readonly service: WeatherService = new WeatherService();

  public async getToday(info: scriptManager.ArkTSScriptInfo, ...argv: string[]): Promise<void> {
    await this.answer(info, argv[0], (city) =>
      createSuccessResult({ city: city.name, today: this.service.getForecast(city, 1)[0], note: NOTE }));
  }

  public async getForecast(info: scriptManager.ArkTSScriptInfo, ...argv: string[]): Promise<void> {
    const count = Number(argv[1] || '3');
    await this.answer(info, argv[0], (city) =>
      Number.isInteger(count) && count >= 1 && count <= MAX_DAYS
        ? createSuccessResult({ city: city.name, days: this.service.getForecast(city, count), note: NOTE })
        : createFailureResult('ERR_INVALID_PARAMS', `"${argv[1]}" is not a number of days`, `Ask for 1 to ${MAX_DAYS} days.`));
  }

  private async answer(
    info: scriptManager.ArkTSScriptInfo,
    cityName: string | undefined,
    lookUp: (city: City) => scriptManager.ExecuteResult,
  ): Promise<void> {
    let outcome: scriptManager.ExecuteResult;
    try {
      const name = cityName?.trim() ?? '';
      const city = this.service.findCity(name);
      if (name === '') {
        outcome = createFailureResult('ERR_INVALID_PARAMS', 'no city was given', 'Ask which city is meant.');
      } else if (city === undefined) {
        outcome = createFailureResult('ERR_NOT_FOUND', `there is no data for ${name}`, `Try ${this.service.listCityNames().join(', ')}.`);
      } else {
        outcome = lookUp(city);
      }
    } catch (error) {
      outcome = createFailureResult('ERR_INTERNAL', (error as BusinessError).message, 'Try again later.');
    }
    await scriptManager.completeArkTSScriptInApp(info.context, info.requestCode, outcome);
  }
}
